#pragma once

// Rows of named columns, as files and results have them.

#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <string>
#include <variant>
#include <vector>

namespace gemmcast {

/// A cell carried through from a user's file. JSON shows it as a number when it is one.
struct Verbatim {
  std::string_view text;
};

/// Empty means unknown. Doubles are written to about seven digits.
using Cell = std::variant<std::monostate, double, std::int64_t, std::string, Verbatim, bool>;

using Row = std::vector<Cell>;

struct Table {
  std::string name;
  std::vector<std::string> columns;
  std::vector<Row> rows;
};

/// Text by column.
using Cells = std::map<std::string, std::string, std::less<>>;

/// A table's path, or its name and text.
struct TableSource {
  std::string name{};
  std::optional<std::string> text{};
};

/// Takes a table that may be too long to hold.
struct RowSink {
  std::function<void(const std::vector<std::string>& columns)> begin;
  std::function<void(const Row&)> take;
};

}  // namespace gemmcast
