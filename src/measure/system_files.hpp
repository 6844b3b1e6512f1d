#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <string_view>

namespace gemmcast::measure {

// For the small files of /proc, /sys and /etc. What is absent or forbidden is empty.

std::string first_line(const std::filesystem::path& path);
std::optional<double> number_in(const std::filesystem::path& path);
/// The value on the first line that reads `name: value` or `name=value`, without quotes.
std::string field_in(const std::filesystem::path& path, std::string_view name);

}  // namespace gemmcast::measure
