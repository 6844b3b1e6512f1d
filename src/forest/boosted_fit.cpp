#include <algorithm>
#include <cmath>
#include <limits>
#include <map>
#include <numeric>
#include <stdexcept>

#include "binning.hpp"
#include "boosted_trees.hpp"
#include "oblivious_grower.hpp"
#include "random.hpp"

namespace gemmcast::forest {
namespace {

constexpr std::size_t kGroup = BoostedTrees::kGroupTrees;

class Booster {
 public:
  Booster(const Matrix& features, std::span<const float> targets, std::span<const float> weights,
          const BoostingOptions& options)
      : m_options(options),
        m_depth(static_cast<std::size_t>(options.depth)),
        m_binned(bin_features(features, BoostedTrees::kMostBins, options.threads)),
        m_grower(m_binned, m_depth, static_cast<float>(options.prior_rows), options.threads),
        m_random(options.seed),
        m_residuals(targets.begin(), targets.end()),
        m_weights(weights.begin(), weights.end()),
        m_moments(targets.size()),
        m_leaf_of_row(targets.size()) {
    if (m_weights.empty()) m_weights.assign(targets.size(), 1);
    for (std::size_t feature = 0; feature < features.columns(); ++feature) {
      if (!m_binned.edges[feature].empty()) m_varying_features.push_back(feature);
    }
    m_trees.depth = static_cast<std::uint32_t>(m_depth);
    m_trees.gains.resize(features.columns());
  }

  BoostedTrees fit() && {
    const std::size_t groups = (static_cast<std::size_t>(m_options.trees) + kGroup - 1) / kGroup;
    m_trees.split_features.resize(groups * kGroup * m_depth);
    m_trees.split_bins.resize(groups * kGroup * m_depth);
    for (std::size_t tree = 0; tree < groups * kGroup; ++tree) add_tree(tree);
    store_edges();
    return std::move(m_trees);
  }

 private:
  void add_tree(std::size_t tree) {
    reweigh();
    const std::vector<LevelSplit> splits = choose_splits();
    std::fill(m_leaf_of_row.begin(), m_leaf_of_row.end(), 0);
    for (std::size_t level = 0; level < m_depth; ++level) {
      const LevelSplit& split = splits[level];
      const std::size_t at = (tree / kGroup * m_depth + level) * kGroup + tree % kGroup;
      m_trees.split_features[at] = static_cast<std::uint8_t>(split.feature);
      m_trees.split_bins[at] = split.bin;
      m_trees.gains[split.feature] += split.gain;
      const auto split_bin = static_cast<std::uint8_t>(split.bin);
      const auto bit = static_cast<std::uint8_t>(1U << level);
      std::transform(m_leaf_of_row.begin(), m_leaf_of_row.end(),
                     m_binned.bins[split.feature].begin(), m_leaf_of_row.begin(),
                     [=](std::uint8_t leaf, std::uint8_t bin) {
                       return static_cast<std::uint8_t>(bin > split_bin ? leaf | bit : leaf);
                     });
    }

    std::vector<float> values = leaf_values();
    if (tree % kGroup == 0) {
      float largest = 1e-9F;
      for (const float value : values) largest = std::max(largest, std::abs(value));
      // Room for the group's later trees. What rounding or clipping loses, the next trees learn.
      m_trees.group_scales.push_back(1.5F * largest / INT8_MAX);
    }
    const float scale = m_trees.group_scales.back();
    for (float& value : values) {
      const float steps = std::clamp(std::round(value / scale), -127.0F, 127.0F);
      m_trees.leaves.push_back(static_cast<std::int8_t>(steps));
      value = steps * scale;
    }
    for (std::size_t row = 0; row < m_residuals.size(); ++row) {
      m_residuals[row] -= values[m_leaf_of_row[row]];
    }
  }

  /// The residuals, less most of their group's mean.
  const std::vector<float>& contrasts() {
    const auto groups = m_options.groups;
    std::vector<Moments> sums(*std::max_element(groups.begin(), groups.end()) + 1);
    for (std::size_t row = 0; row < groups.size(); ++row)
      sums[groups[row]] += {m_weights[row] * m_residuals[row], m_weights[row]};
    const auto forgiven = static_cast<float>(1 - m_options.shared_error_share);
    m_contrasts.resize(groups.size());
    for (std::size_t row = 0; row < groups.size(); ++row) {
      const Moments& sum = sums[groups[row]];
      m_contrasts[row] =
          m_residuals[row] - forgiven * sum.weighted_residual / std::max(sum.weight, 1e-9F);
    }
    return m_contrasts;
  }

  /// Huber's loss by reweighting: a row past the threshold counts in inverse to its residual.
  void reweigh() {
    const std::vector<float>& errors = m_options.groups.empty() ? m_residuals : contrasts();
    constexpr std::size_t kSampledRows = 511;
    std::vector<float> sizes(std::min(kSampledRows, m_residuals.size()));
    for (float& size : sizes) size = std::abs(errors[m_random.below(errors.size())]);
    const auto middle = sizes.begin() + static_cast<std::ptrdiff_t>(sizes.size() / 2);
    std::nth_element(sizes.begin(), middle, sizes.end());
    // Where most rows already fit exactly, the mean keeps the threshold open for the rest.
    const float mean =
        std::accumulate(sizes.begin(), sizes.end(), 0.0F) / static_cast<float>(sizes.size());
    const float threshold =
        static_cast<float>(m_options.huber_width) * std::max({*middle, 0.1F * mean, 1e-9F});
    for (std::size_t row = 0; row < m_residuals.size(); ++row) {
      const float size = std::abs(errors[row]);
      const float weight = m_weights[row] * threshold / (size > threshold ? size : threshold);
      m_moments[row] = {weight * errors[row], weight};
    }
    if (m_options.lean == 0) return;
    for (std::size_t row = 0; row < m_residuals.size(); ++row) {
      // Bounded, so that one wildly low row cannot take over.
      const auto factor =
          static_cast<float>(std::exp(-m_options.lean * std::clamp(errors[row], -1.0F, 2.0F)));
      m_moments[row] = {factor * m_moments[row].weighted_residual, factor * m_moments[row].weight};
    }
  }

  std::vector<LevelSplit> choose_splits() {
    const std::size_t row_count = m_residuals.size();
    const std::size_t sampled = std::clamp<std::size_t>(
        static_cast<std::size_t>(m_options.row_share * static_cast<double>(row_count)), 1,
        std::min(m_options.most_rows_per_tree, row_count));
    m_sampled_rows.resize(sampled);
    m_sampled_moments.resize(sampled);
    // One row from each stretch: the sample is in memory order and costs only its own size.
    for (std::size_t at = 0; at < sampled; ++at) {
      const std::size_t first = at * row_count / sampled;
      const std::size_t row = first + m_random.below((at + 1) * row_count / sampled - first);
      m_sampled_rows[at] = static_cast<std::uint32_t>(row);
      m_sampled_moments[at] = m_moments[row];
    }
    m_random.shuffle(m_varying_features);
    const auto feature_count = static_cast<std::size_t>(
        std::ceil(m_options.feature_share * static_cast<double>(m_varying_features.size())));
    return m_grower.grow(m_sampled_rows, m_sampled_moments,
                         std::span(m_varying_features).first(feature_count));
  }

  /// Each node is shrunk toward its parent, so an empty leaf still has a sensible value.
  [[nodiscard]] std::vector<float> leaf_values() const {
    // Level l occupies [2^l, 2^(l+1)).
    const std::size_t leaves = std::size_t{1} << m_depth;
    std::vector<Moments> sums(2 * leaves);
    for (std::size_t row = 0; row < m_moments.size(); ++row) {
      sums[leaves + m_leaf_of_row[row]] += m_moments[row];
    }
    for (std::size_t width = leaves / 2; width > 0; width /= 2) {
      for (std::size_t node = 0; node < width; ++node) {
        sums[width + node] = sums[2 * width + node];
        sums[width + node] += sums[3 * width + node];
      }
    }
    const auto prior = static_cast<float>(m_options.prior_rows);
    std::vector<float> values(leaves);
    for (std::size_t width = 1; width <= leaves; width *= 2) {
      for (std::size_t node = width; node-- > 0;) {
        const float parent = values[width > 1 ? node % (width / 2) : 0];
        const Moments& sum = sums[width + node];
        values[node] = (sum.weighted_residual + prior * parent) / (sum.weight + prior);
      }
    }
    for (float& value : values) value *= static_cast<float>(m_options.learning_rate);
    return values;
  }

  /// Only those that a split uses, so a small ensemble is not mostly edges.
  void store_edges() {
    m_trees.edge_starts.push_back(0);
    for (std::size_t feature = 0; feature < m_binned.edges.size(); ++feature) {
      const std::vector<float>& edges = m_binned.edges[feature];
      std::map<std::int8_t, std::vector<std::size_t>> splits_by_bin;
      for (std::size_t at = 0; at < m_trees.split_bins.size(); ++at) {
        if (m_trees.split_features[at] == feature && m_trees.split_bins[at] < std::ssize(edges))
          splits_by_bin[m_trees.split_bins[at]].push_back(at);
      }
      std::int8_t kept = 0;
      for (const auto& [bin, splits] : splits_by_bin) {
        m_trees.edges.push_back(edges[static_cast<std::uint8_t>(bin)]);
        for (const std::size_t at : splits) m_trees.split_bins[at] = kept;
        ++kept;
      }
      while (m_trees.edges.size() % BoostedTrees::kEdgeStride != 0)
        m_trees.edges.push_back(std::numeric_limits<float>::infinity());
      m_trees.edge_starts.push_back(static_cast<std::uint32_t>(m_trees.edges.size()));
    }
  }

  const BoostingOptions& m_options;
  std::size_t m_depth;
  BinnedFeatures m_binned;
  ObliviousGrower m_grower;
  Random m_random;
  std::vector<float> m_residuals;
  std::vector<float> m_contrasts;
  std::vector<float> m_weights;
  std::vector<Moments> m_moments;
  std::vector<std::uint8_t> m_leaf_of_row;
  std::vector<std::size_t> m_varying_features;
  std::vector<std::uint32_t> m_sampled_rows;
  std::vector<Moments> m_sampled_moments;
  BoostedTrees m_trees;
};

}  // namespace

BoostedTrees fit_boosted_trees(const Matrix& features, std::span<const float> targets,
                               std::span<const float> weights, const BoostingOptions& options) {
  if (features.rows() == 0 || features.rows() != targets.size() ||
      (!weights.empty() && weights.size() != targets.size()) ||
      (!options.groups.empty() && options.groups.size() != targets.size())) {
    throw std::invalid_argument("boosting needs one target and weight for each row of features");
  }
  if (features.columns() == 0 || features.columns() > BoostedTrees::kMostFeatures) {
    throw std::invalid_argument("boosting takes 1 to 128 features");
  }
  if (options.depth < 4 || options.depth > 8 || options.trees < 1 || options.prior_rows <= 0 ||
      options.feature_share <= 0 || options.feature_share > 1 || options.most_rows_per_tree == 0) {
    throw std::invalid_argument("a boosting option is out of range");
  }
  if (!std::all_of(targets.begin(), targets.end(), [](float y) { return std::isfinite(y); })) {
    throw std::invalid_argument("a target is not finite");
  }
  return Booster(features, targets, weights, options).fit();
}

}  // namespace gemmcast::forest
