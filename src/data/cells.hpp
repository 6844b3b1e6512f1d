#pragma once

#include <algorithm>
#include <array>

#include "core/text.hpp"

namespace gemmcast {

inline constexpr std::size_t kMostColumns = 4096;

inline bool is_blank(std::string_view cell) { return trim(cell).empty(); }

inline bool means_unknown(std::string_view cell) {
  static constexpr std::array<std::string_view, 9> kWords{
      "n/a", "[n/a]", "#n/a", "na", "nan", "null", "-", "<na>", "[not supported]"};
  return (cell.size() <= 5 || cell.front() == '[') &&
         (cell.empty() || cell.back() > '9' || cell.back() == '-') &&
         std::find(kWords.begin(), kWords.end(), to_lower(cell)) != kWords.end();
}

/// As a cell of CSV that reads back as this very text.
inline void append_quoted(std::string& line, std::string_view text) {
  line += '"';
  for (const char letter : text) line.append(letter == '"' ? 2 : 1, letter);
  line += '"';
}

}  // namespace gemmcast
