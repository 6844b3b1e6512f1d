#include "envelope.hpp"

#include <algorithm>
#include <cmath>

#include "family.hpp"

namespace gemmcast {
namespace {

float distance_over(const Envelope& box, const Position& position, std::size_t axis_count) {
  float distance = 0;
  for (std::size_t axis = 0; axis < axis_count; ++axis) {
    distance = std::max({distance, box.lowest.axes[axis] - position.axes[axis],
                         position.axes[axis] - box.highest.axes[axis]});
  }
  return distance;
}

}  // namespace

Position position_of(const Query& query) { return learn::family_of(query).position_of(query); }

void Envelope::include(const Position& position) {
  for (std::size_t axis = 0; axis < Position::kAxes; ++axis) {
    lowest.axes[axis] = std::min(lowest.axes[axis], position.axes[axis]);
    highest.axes[axis] = std::max(highest.axes[axis], position.axes[axis]);
  }
}

float Envelope::size_distance(const Position& position) const {
  return distance_over(*this, position, Position::kSizeAxes);
}

float Envelope::distance(const Position& position) const {
  return distance_over(*this, position, Position::kAxes);
}

}  // namespace gemmcast
