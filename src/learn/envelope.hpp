#pragma once

#include <array>
#include <cstddef>

#include "gemmcast/query.hpp"

namespace gemmcast {

/// Where a query lies, in doublings: first its sizes, then how it is run.
struct Position {
  static constexpr std::size_t kSizeAxes = 5;
  static constexpr std::size_t kAxes = 13;

  std::array<float, kAxes> axes{};
};

Position position_of(const Query& query);

/// The box around a set of measured rows.
struct Envelope {
  Position lowest{};
  Position highest{};

  static Envelope around(const Position& position) { return {position, position}; }
  void include(const Position& position);
  /// How far the sizes lie outside the box; 0 inside.
  [[nodiscard]] float size_distance(const Position& position) const;
  /// The same, with layout, alignment, beta, tile, limit and clock counted too.
  [[nodiscard]] float distance(const Position& position) const;
};

}  // namespace gemmcast
