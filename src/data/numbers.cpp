#include "numbers.hpp"

#include <algorithm>

#include "core/text.hpp"

namespace gemmcast {
namespace {

constexpr std::string_view kDigits = "0123456789";

/// Whether `mark` cuts the digits as thousands are cut: 1,234,567.
bool groups_thousands(std::string_view digits, char mark) {
  const auto groups = split(digits, mark);
  return groups.size() > 1 && !groups[0].empty() && groups[0].size() <= 3 && groups[0][0] != '0' &&
         std::all_of(groups.begin() + 1, groups.end(),
                     [](std::string_view group) { return group.size() == 3; });
}

}  // namespace

bool may_group_thousands(std::string_view cell) {
  if (cell.size() < 5 || cell.size() > 7) return false;
  const std::size_t mark = cell.size() - 4;
  return (cell[mark] == '.' || cell[mark] == ',') && cell[0] != '0' &&
         cell.find_first_not_of(kDigits) == mark && cell.find_last_not_of(kDigits) == mark;
}

std::optional<char> decimal_mark_of(std::string_view cell) {
  const std::size_t last = cell.find_last_not_of(kDigits);
  if (last == cell.npos || last + 1 == cell.size() || may_group_thousands(cell) ||
      cell.find_first_not_of("0123456789.,") != cell.npos)
    return std::nullopt;
  const char mark = cell[last];
  if (cell.find(mark) == last) return mark;
  if (groups_thousands(cell, mark)) return mark == '.' ? ',' : '.';
  return std::nullopt;
}

std::optional<std::string> plain_digits(std::string_view cell, char separator, bool is_count) {
  std::string digits(cell);
  for (const std::string_view gap : {"\xC2\xA0", "\xE2\x80\xAF", "\xE2\x80\x99", "'"}) {
    for (std::size_t at = 0; (at = digits.find(gap, at)) != std::string::npos;) {
      digits.replace(at, gap.size(), " ");
    }
  }
  const std::size_t last_mark = digits.find_last_of(".,");
  const std::string_view whole = std::string_view(digits).substr(0, last_mark);
  for (const char mark : {' ', ',', '.'}) {
    // Another mark, or a space, before the last mark settles that the last is the decimal one.
    if ((last_mark == std::string::npos || digits[last_mark] != mark) &&
        groups_thousands(whole, mark)) {
      std::erase(digits, mark);
      std::replace(digits.begin(), digits.end(), ',', '.');
      return digits;
    }
  }
  if (last_mark == std::string::npos) return digits;

  const char mark = digits[last_mark];
  if (groups_thousands(digits, mark)) {
    const bool is_repeated = digits.find(mark) != last_mark;
    const bool could_be_decimal = !is_count || digits.ends_with("000");
    const bool is_usual_decimal = mark == (separator == ';' ? ',' : '.');
    // In a comma-separated file, a point is never a thousands mark.
    const bool is_point_in_csv = mark == '.' && separator == ',';
    if (is_repeated || (!could_be_decimal && !is_point_in_csv) ||
        (is_count && mark == ',' && separator == ',')) {
      std::erase(digits, mark);
      return digits;
    }
    if (!is_point_in_csv && (is_count || !is_usual_decimal)) return std::nullopt;
  }
  std::replace(digits.begin(), digits.end(), ',', '.');
  return parse_number(digits) ? digits : std::string(cell);
}

std::optional<double> loose_number(std::string_view text) {
  if (text.find(',') == text.npos) return parse_number(text);
  return parse_number(plain_digits(text, ';', false).value_or(""));
}

}  // namespace gemmcast
