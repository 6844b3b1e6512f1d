#pragma once

// The optional columns that say how a GEMM is stored, run and timed.

#include <span>

#include "measurement_file.hpp"

namespace gemmcast {

struct Condition {
  std::string_view column;
  /// Throws InputError for text that is none of the column's values.
  void (*set)(Query& query, std::string_view text);
  /// Empty for the default.
  std::string_view (*text)(const Query& query);
};

std::span<const Condition> conditions();

/// Those that are not at their default, by column.
Cells stated_conditions(const Query& query);

}  // namespace gemmcast
