#pragma once

// Numbers as other locales write them.

#include <optional>
#include <string>
#include <string_view>

namespace gemmcast {

/// With a decimal point and no thousands marks; empty where it could be read in two ways.
/// `separator` is that of its table's cells. What is no number comes back as it is.
std::optional<std::string> plain_digits(std::string_view cell, char separator, bool is_count);

/// For a program's log, where a lone comma is a decimal one.
std::optional<double> loose_number(std::string_view text);

}  // namespace gemmcast
