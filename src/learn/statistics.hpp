#pragma once

#include <algorithm>
#include <cmath>
#include <numeric>
#include <vector>

#include "gemmcast/prediction.hpp"

namespace gemmcast::learn {

/// Interpolates between ranks, as NumPy does. Reorders `values`, which must not be empty.
inline double quantile(std::vector<double>& values, double share) {
  const double rank = share * static_cast<double>(values.size() - 1);
  const auto whole_rank = static_cast<std::ptrdiff_t>(rank);
  const auto below = values.begin() + whole_rank;
  std::nth_element(values.begin(), below, values.end());
  if (below + 1 == values.end()) return *below;
  const double above = *std::min_element(below + 1, values.end());
  return *below + (rank - static_cast<double>(whole_rank)) * (above - *below);
}

inline double mean(const std::vector<double>& values) {
  return std::accumulate(values.begin(), values.end(), 0.0) / static_cast<double>(values.size());
}

inline Interval wider(const Interval& left, const Interval& right) {
  return {std::min(left.low, right.low), std::max(left.high, right.high)};
}

/// `from` at 0 or less, and `to` at 1 or more.
inline Interval between(const Interval& from, const Interval& to, double along) {
  along = std::clamp(along, 0.0, 1.0);
  return {std::lerp(from.low, to.low, along), std::lerp(from.high, to.high, along)};
}

}  // namespace gemmcast::learn
