#pragma once

// Numbers as other locales write them.

#include <optional>
#include <string>
#include <string_view>

namespace gemmcast {

/// Whether it is like 3.200 or 3,200, which only its neighbours can settle.
bool may_group_thousands(std::string_view cell);

/// The mark that a number shows its writer to use for decimals, as 6.412,5 and 0,26 show a comma.
std::optional<char> decimal_mark_of(std::string_view cell);

/// With a decimal point and no thousands marks; empty where it could be read in two ways.
/// `separator` is that of its table's cells. What is no number comes back as it is.
std::optional<std::string> plain_digits(std::string_view cell, char separator, bool is_count);

/// For a program's log, where a lone comma is a decimal one.
std::optional<double> loose_number(std::string_view text);

}  // namespace gemmcast
