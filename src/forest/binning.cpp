#include "binning.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <stdexcept>

#include "parallel.hpp"
#include "random.hpp"

namespace gemmcast::forest {
namespace {

// Enough to place 256 quantiles well, and it keeps binning linear in the rows.
constexpr std::size_t kMostSampledRows = 32768;

std::vector<float> sorted_sample(const std::vector<float>& column) {
  std::vector<float> sample;
  if (column.size() <= kMostSampledRows) {
    sample = column;
  } else {
    Random random(0);
    sample.resize(kMostSampledRows);
    for (float& value : sample) value = column[random.below(column.size())];
  }
  std::sort(sample.begin(), sample.end());
  return sample;
}

std::vector<float> choose_edges(const std::vector<float>& sorted, std::size_t most_bins) {
  std::vector<std::size_t> steps;
  for (std::size_t at = 1; at < sorted.size(); ++at) {
    if (sorted[at] != sorted[at - 1]) steps.push_back(at);
  }
  std::vector<float> edges;
  std::size_t bin_start = 0;
  for (std::size_t step = 0; step < steps.size() && edges.size() + 1 < most_bins; ++step) {
    const std::size_t at = steps[step];
    const std::size_t bins_left = most_bins - edges.size();
    const bool is_full = (at - bin_start) * bins_left >= sorted.size() - bin_start;
    if (!is_full && steps.size() - step >= bins_left) continue;
    const float middle = std::midpoint(sorted[at - 1], sorted[at]);
    edges.push_back(middle < sorted[at] ? middle : sorted[at - 1]);
    bin_start = at;
  }
  return edges;
}

std::uint8_t bin_of(const std::vector<float>& edges, float value) {
  if (edges.empty()) return 0;
  // A binary search with no branch to mispredict.
  std::size_t first = 0;
  for (std::size_t length = edges.size(); length > 1; length -= length / 2) {
    first += static_cast<std::size_t>(edges[first + length / 2 - 1] < value) * (length / 2);
  }
  return static_cast<std::uint8_t>(first + (edges[first] < value ? 1 : 0));
}

}  // namespace

BinnedFeatures bin_features(const Matrix& features, std::size_t most_bins, int threads) {
  BinnedFeatures binned;
  binned.edges.resize(features.columns());
  binned.bins.resize(features.columns());
  parallel_for(features.columns(), threads, [&](std::size_t feature) {
    std::vector<float> column(features.rows());
    for (std::size_t row = 0; row < column.size(); ++row) {
      column[row] = features(row, feature);
      if (!std::isfinite(column[row])) throw std::invalid_argument("a feature is not finite");
    }
    const auto& edges = binned.edges[feature] = choose_edges(sorted_sample(column), most_bins);
    binned.bins[feature].resize(column.size());
    std::transform(column.begin(), column.end(), binned.bins[feature].begin(),
                   [&](float value) { return bin_of(edges, value); });
  });
  return binned;
}

}  // namespace gemmcast::forest
