#include "oblivious_grower.hpp"

#include <algorithm>
#include <array>

#include "parallel.hpp"

namespace gemmcast::forest {
namespace {

constexpr std::size_t kMostNodes = 128;
// With less work than this in a level, starting a thread costs more than it saves.
constexpr std::size_t kVisitsWorthAThread = 100000;

/// One bin's row of the histogram, padded so that bins do not share cache sets.
std::size_t stride_for(std::size_t depth) { return (std::size_t{1} << (depth - 1)) + 8; }

}  // namespace

ObliviousGrower::ObliviousGrower(const BinnedFeatures& binned, std::size_t depth,
                                 float prior_weight, int threads)
    : m_binned(binned), m_depth(depth), m_prior_weight(prior_weight), m_threads(threads) {}

std::vector<LevelSplit> ObliviousGrower::grow(std::span<const std::uint32_t> rows,
                                              std::span<const Moments> moments,
                                              std::span<const std::size_t> features) {
  m_histograms.resize(features.size());
  m_nodes.assign(rows.size(), 0);
  m_visits.resize(rows.size());
  for (std::size_t at = 0; at < rows.size(); ++at) m_visits[at] = {rows[at], 0, moments[at]};

  std::vector<LevelSplit> splits(m_depth);
  std::vector<LevelSplit> candidates(features.size());
  for (std::size_t level = 0; level < m_depth; ++level) {
    const int threads = m_visits.size() * features.size() > kVisitsWorthAThread ? m_threads : 1;
    parallel_for(features.size(), threads, [&](std::size_t at) {
      candidates[at] = best_split(features[at], level, m_histograms[at]);
    });
    LevelSplit& split = splits[level];
    for (const LevelSplit& candidate : candidates) {
      if (candidate.gain > split.gain) split = candidate;
    }
    if (split.gain <= 0 || level + 1 == m_depth) break;

    const std::uint8_t* bins = m_binned.bins[split.feature].data();
    std::size_t above = 0;
    for (const std::uint32_t row : rows) above += bins[row] > split.bin ? 1 : 0;
    m_visits_are_above = 2 * above < rows.size();
    m_visits.resize(rows.size());
    std::size_t kept = 0;
    for (std::size_t at = 0; at < rows.size(); ++at) {
      const bool is_above = bins[rows[at]] > split.bin;
      m_visits[kept] = {rows[at], m_nodes[at], moments[at]};
      kept += is_above == m_visits_are_above ? 1 : 0;
      m_nodes[at] |= static_cast<std::uint8_t>(static_cast<unsigned>(is_above) << level);
    }
    m_visits.resize(kept);
  }
  return splits;
}

LevelSplit ObliviousGrower::best_split(std::size_t feature, std::size_t level,
                                       std::vector<Moments>& histogram) {
  const std::size_t bin_count = m_binned.edges[feature].size() + 1;
  const std::size_t stride = stride_for(m_depth);
  const std::size_t nodes = std::size_t{1} << level;
  const std::size_t parents = nodes / 2;
  if (histogram.size() < bin_count * stride) histogram.resize(bin_count * stride);

  // The parents' sums fill the lower half of each bin's row; the visits are summed in the upper.
  for (std::size_t bin = 0; bin < bin_count; ++bin) {
    std::fill_n(&histogram[bin * stride + parents], nodes - parents, Moments{});
  }
  const std::uint8_t* bins = m_binned.bins[feature].data();
  Moments* upper = histogram.data() + parents;
  for (const Visit& visit : m_visits) upper[bins[visit.row] * stride + visit.node] += visit.moments;

  std::array<Moments, kMostNodes> totals{};
  for (std::size_t bin = 0; bin < bin_count; ++bin) {
    Moments* sums = &histogram[bin * stride];
    for (std::size_t parent = 0; parent < parents; ++parent) {
      sums[parent].weighted_residual -= sums[parents + parent].weighted_residual;
      sums[parent].weight -= sums[parents + parent].weight;
    }
    if (!m_visits_are_above) std::swap_ranges(sums, sums + parents, sums + parents);
    for (std::size_t node = 0; node < nodes; ++node) totals[node] += sums[node];
  }

  // A child's value is shrunk toward its parent's mean, so the gain is scored about that mean.
  std::array<float, kMostNodes> means{};
  std::array<float, kMostNodes> weights{};
  for (std::size_t node = 0; node < nodes; ++node) {
    weights[node] = std::max(totals[node].weight, 0.0F);
    means[node] = totals[node].weighted_residual / std::max(weights[node], 1e-3F);
  }
  std::array<float, kMostNodes> left_excess{};
  std::array<float, kMostNodes> left_weight{};
  std::array<float, kMostNodes> node_gains{};
  const float prior = m_prior_weight;
  LevelSplit best;
  for (std::size_t bin = 0; bin + 1 < bin_count; ++bin) {
    const Moments* sums = &histogram[bin * stride];
    for (std::size_t node = 0; node < nodes; ++node) {
      left_excess[node] += sums[node].weighted_residual - means[node] * sums[node].weight;
      left_weight[node] += sums[node].weight;
      node_gains[node] =
          left_excess[node] * left_excess[node] * (weights[node] + 2 * prior) /
          ((left_weight[node] + prior) * (weights[node] - left_weight[node] + prior));
    }
    // Summed by halves, which the compiler may vectorise without reordering.
    for (std::size_t half = parents; half > 0; half /= 2) {
      for (std::size_t node = 0; node < half; ++node) node_gains[node] += node_gains[half + node];
    }
    if (node_gains[0] > best.gain) best = {feature, static_cast<std::int8_t>(bin), node_gains[0]};
  }
  return best;
}

}  // namespace gemmcast::forest
