#pragma once

#include <algorithm>
#include <numeric>
#include <vector>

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

}  // namespace gemmcast::learn
