#pragma once

#include <optional>
#include <span>
#include <vector>

#include "model.hpp"

namespace gemmcast::learn {

/// Rows that time many configurations on each of many problems.
struct TileSweeps {
  /// For each row, numbered from 0.
  std::vector<std::uint32_t> problems;
  /// For each row: the nearer to its problem's quickest, the more. Their mean is 1.
  std::vector<float> weights;
};

/// Empty when the chosen rows are not such sweeps.
std::optional<TileSweeps> find_tile_sweeps(const Rows& rows, std::span<const std::size_t> chosen);

/// Whether the chosen rows hold dozens of different tile configurations.
bool tries_many_tiles(const Rows& rows, std::span<const std::size_t> chosen);

}  // namespace gemmcast::learn
