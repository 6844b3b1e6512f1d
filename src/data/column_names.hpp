#pragma once

// The other names and units under which people save our columns.

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

namespace gemmcast {

struct UsualColumn {
  enum class Holds : std::uint8_t { anything, counts, clocks, shapes, dtypes, layouts };

  /// Ours, where the heading is another name for it; otherwise `plain_column_name`.
  std::string name{};
  /// What turns its numbers into the unit of `name`.
  double scale = 1;
  /// Why its plain numbers cannot be read, such as a time with no unit; usually empty.
  std::string doubt{};
  /// Of two headings with one meaning, the nearer is taken: a plain time before a median or a mean.
  int distance = 0;
  Holds holds = Holds::anything;
  /// The heading often means something else, as `type` does, so all its cells must be of the kind.
  bool is_guess = false;

  [[nodiscard]] bool could_hold(std::string_view cell) const;
};

/// In lower case, with underscores for spaces and hyphens.
std::string plain_column_name(std::string_view heading);

UsualColumn usual_column(std::string_view heading);

/// Whether a measurement file gives the name a meaning. Other operations have further columns.
bool is_known_column(std::string_view name);

/// Takes a unit off the end of a cell, such as `70.17 W`, and gives what turns it into the unit of
/// the column's name. Empty, with the cell untouched, when it ends in no unit of that kind.
std::optional<double> take_unit(std::string_view& cell, std::string_view column_name);

}  // namespace gemmcast
