#include "random_forest.hpp"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <numeric>
#include <stdexcept>

#include "binning.hpp"
#include "parallel.hpp"
#include "random.hpp"

namespace gemmcast::forest {
namespace {

constexpr std::size_t kBins = 256;

struct Tree {
  std::vector<RandomForest::Node> nodes;
  std::vector<float> leaf_values;
  std::vector<double> gains;
};

struct Split {
  double gain = 0;
  std::size_t feature = 0;
  std::size_t last_left_bin = 0;
  std::size_t first_right_bin = 0;
};

/// Grows one tree. `Outputs` is 0 when the count is known only at run time.
template <std::size_t Outputs>
class TreeGrower {
 public:
  TreeGrower(const BinnedFeatures& binned, const Matrix& targets,
             const RandomForestOptions& options, std::size_t tree_index)
      : m_binned(binned),
        m_targets(targets),
        m_options(options),
        m_random(options.seed, tree_index),
        m_feature_order(binned.bins.size()),
        m_histogram(kBins * width()),
        m_total(width()),
        m_left(width()) {
    std::iota(m_feature_order.begin(), m_feature_order.end(), std::size_t{0});
  }

  Tree grow() && {
    const std::size_t row_count = m_targets.rows();
    m_draws.assign(row_count, m_options.bootstrap ? 0 : 1);
    if (m_options.bootstrap) {
      for (std::size_t draw = 0; draw < row_count; ++draw) m_draws[m_random.below(row_count)] += 1;
    }
    for (std::uint32_t row = 0; row < row_count; ++row) {
      if (m_draws[row] > 0) m_rows.push_back(row);
    }
    m_terms.resize(m_rows.size() * width());
    m_tree.gains.resize(m_feature_order.size());
    m_tree.nodes.emplace_back();

    std::vector<Pending> pending{{0, m_rows, 0}};
    while (!pending.empty()) {
      const Pending node = pending.back();
      pending.pop_back();
      settle(node, pending);
    }
    return std::move(m_tree);
  }

 private:
  struct Pending {
    std::uint32_t index;
    std::span<std::uint32_t> rows;
    int depth;
  };

  // Sums are laid out as: distinct rows, draws, then each output.
  static constexpr std::size_t kFirstOutput = 2;

  [[nodiscard]] std::size_t outputs() const { return Outputs != 0 ? Outputs : m_targets.columns(); }
  [[nodiscard]] std::size_t width() const { return kFirstOutput + outputs(); }

  void settle(const Pending& node, std::vector<Pending>& pending) {
    const bool varies = gather_terms(node.rows);
    const Split split =
        varies && node.depth < m_options.max_depth ? best_split(node.rows) : Split{};
    if (split.gain <= 0) {
      m_tree.nodes[node.index].next = static_cast<std::uint32_t>(m_tree.leaf_values.size());
      for (std::size_t output = 0; output < outputs(); ++output) {
        m_tree.leaf_values.push_back(static_cast<float>(
            m_targets(node.rows[0], output) + m_total[kFirstOutput + output] / m_total[1]));
      }
      return;
    }
    const auto& bins = m_binned.bins[split.feature];
    const auto middle = std::partition(node.rows.begin(), node.rows.end(), [&](std::uint32_t row) {
      return bins[row] <= split.last_left_bin;
    });
    // Halfway across the empty bins, which is the best guess for values that fall among them.
    const auto& edges = m_binned.edges[split.feature];
    const float threshold =
        std::midpoint(edges[split.last_left_bin], edges[split.first_right_bin - 1]);
    const auto left = static_cast<std::uint32_t>(m_tree.nodes.size());
    m_tree.nodes[node.index] = {static_cast<std::uint32_t>(split.feature), threshold, left};
    m_tree.nodes.resize(left + 2);
    m_tree.gains[split.feature] += split.gain;
    pending.push_back({left + 1, {middle, node.rows.end()}, node.depth + 1});
    pending.push_back({left, {node.rows.begin(), middle}, node.depth + 1});
  }

  /// Packs the node's rows together, relative to the first so that a large mean costs no
  /// precision. Returns whether any target varies.
  bool gather_terms(std::span<const std::uint32_t> rows) {
    std::fill(m_total.begin(), m_total.end(), 0.0);
    bool varies = false;
    double* term = m_terms.data();
    for (const std::uint32_t row : rows) {
      term[0] = 1;
      term[1] = m_draws[row];
      for (std::size_t output = 0; output < outputs(); ++output) {
        const double offset = double{m_targets(row, output)} - m_targets(rows[0], output);
        varies |= offset != 0;
        term[kFirstOutput + output] = term[1] * offset;
      }
      for (std::size_t part = 0; part < width(); ++part) m_total[part] += term[part];
      term += width();
    }
    return varies;
  }

  Split best_split(std::span<const std::uint32_t> rows) {
    Split best;
    if (rows.size() < 2 * static_cast<std::size_t>(m_options.min_rows_per_leaf)) return best;
    // Shuffled even when all are tried, so that ties do not always go to the first feature.
    m_random.shuffle(m_feature_order);
    const double wanted = m_options.feature_share * static_cast<double>(m_feature_order.size());
    double tried = 0;
    for (const std::size_t feature : m_feature_order) {
      if (tried + 1 > wanted && best.gain > 0) break;
      scan(feature, rows, best);
      tried += 1;
    }
    return best;
  }

  void scan(std::size_t feature, std::span<const std::uint32_t> rows, Split& best) {
    // Most nodes hold a handful of rows, so only the bins that they touch are visited and cleared.
    std::array<std::uint64_t, kBins / 64> touched{};
    const std::uint8_t* bins = m_binned.bins[feature].data();
    const bool is_dense = rows.size() > kBins;
    if (is_dense) touched.fill(UINT64_MAX);
    const double* term = m_terms.data();
    for (const std::uint32_t row : rows) {
      const std::size_t bin = bins[row];
      if (!is_dense) touched[bin / 64] |= std::uint64_t{1} << (bin % 64);
      for (std::size_t part = 0; part < width(); ++part) {
        m_histogram[bin * width() + part] += term[part];
      }
      term += width();
    }

    std::fill(m_left.begin(), m_left.end(), 0.0);
    std::size_t previous_bin = 0;
    for (std::size_t word = 0; word < touched.size(); ++word) {
      for (std::uint64_t bits = touched[word]; bits != 0; bits &= bits - 1) {
        const std::size_t bin = word * 64 + static_cast<std::size_t>(std::countr_zero(bits));
        double* sums = &m_histogram[bin * width()];
        if (sums[0] == 0) continue;
        const double gain = gain_of_left();
        if (gain > best.gain) best = {gain, feature, previous_bin, bin};
        for (std::size_t part = 0; part < width(); ++part) {
          m_left[part] += sums[part];
          sums[part] = 0;
        }
        previous_bin = bin;
      }
    }
  }

  [[nodiscard]] double gain_of_left() const {
    if (std::min(m_left[0], m_total[0] - m_left[0]) < m_options.min_rows_per_leaf) return 0;
    double squares = 0;
    for (std::size_t part = kFirstOutput; part < width(); ++part) {
      const double imbalance = m_left[part] * m_total[1] - m_total[part] * m_left[1];
      squares += imbalance * imbalance;
    }
    return squares / (m_left[1] * (m_total[1] - m_left[1]) * m_total[1]);
  }

  const BinnedFeatures& m_binned;
  const Matrix& m_targets;
  const RandomForestOptions& m_options;
  Random m_random;
  std::vector<std::size_t> m_feature_order;
  std::vector<double> m_histogram;
  std::vector<double> m_total;
  std::vector<double> m_left;
  std::vector<double> m_terms;
  std::vector<float> m_draws;
  std::vector<std::uint32_t> m_rows;
  Tree m_tree;
};

void append(RandomForest& forest, const Tree& tree) {
  const auto first_node = static_cast<std::uint32_t>(forest.nodes.size());
  const auto first_value = static_cast<std::uint32_t>(forest.leaf_values.size());
  forest.roots.push_back(first_node);
  for (RandomForest::Node node : tree.nodes) {
    node.next += node.feature == RandomForest::kLeaf ? first_value : first_node;
    forest.nodes.push_back(node);
  }
  forest.leaf_values.insert(forest.leaf_values.end(), tree.leaf_values.begin(),
                            tree.leaf_values.end());
}

void check(const Matrix& features, const Matrix& targets, const RandomForestOptions& options) {
  if (features.rows() == 0 || features.rows() != targets.rows() || targets.columns() == 0) {
    throw std::invalid_argument("a forest needs one row of targets for each row of features");
  }
  if (options.trees < 1 || options.min_rows_per_leaf < 1) {
    throw std::invalid_argument("a forest needs at least one tree and one row per leaf");
  }
  for (std::size_t row = 0; row < targets.rows(); ++row) {
    for (const float target : targets.row(row)) {
      if (!std::isfinite(target)) throw std::invalid_argument("a target is not finite");
    }
  }
}

}  // namespace

RandomForest fit_random_forest(const Matrix& features, const Matrix& targets,
                               const RandomForestOptions& options) {
  check(features, targets, options);
  const BinnedFeatures binned = bin_features(features, kBins, options.threads);
  std::vector<Tree> trees(static_cast<std::size_t>(options.trees));
  parallel_for(trees.size(), options.threads, [&](std::size_t index) {
    trees[index] = targets.columns() == 1 ? TreeGrower<1>(binned, targets, options, index).grow()
                                          : TreeGrower<0>(binned, targets, options, index).grow();
  });

  RandomForest forest;
  forest.output_count = static_cast<std::uint32_t>(targets.columns());
  std::vector<double> gains(features.columns());
  for (const Tree& tree : trees) {
    append(forest, tree);
    std::transform(gains.begin(), gains.end(), tree.gains.begin(), gains.begin(), std::plus{});
  }
  const double total_gain = std::accumulate(gains.begin(), gains.end(), 0.0);
  for (const double gain : gains) {
    forest.importance.push_back(total_gain > 0 ? static_cast<float>(gain / total_gain) : 0);
  }
  return forest;
}

Matrix RandomForest::predict(const Matrix& features) const {
  if (features.columns() != importance.size()) {
    throw std::invalid_argument("the forest was fitted to another number of features");
  }
  Matrix outputs(features.rows(), output_count);
  // Tree by tree over a block of rows, so that both stay in cache.
  constexpr std::size_t kBlockRows = 1024;
  for (std::size_t first = 0; first < features.rows(); first += kBlockRows) {
    const std::size_t end = std::min(first + kBlockRows, features.rows());
    for (const std::uint32_t root : roots) {
      for (std::size_t row = first; row < end; ++row) {
        const Node* node = &nodes[root];
        while (node->feature != kLeaf) {
          node = &nodes[node->next + (features(row, node->feature) > node->threshold ? 1 : 0)];
        }
        for (std::size_t output = 0; output < output_count; ++output) {
          outputs(row, output) += leaf_values[node->next + output];
        }
      }
    }
    for (std::size_t row = first; row < end; ++row) {
      for (float& sum : outputs.row(row)) sum /= static_cast<float>(roots.size());
    }
  }
  return outputs;
}

bool RandomForest::is_well_formed() const {
  for (std::size_t index = 0; index < nodes.size(); ++index) {
    const Node& node = nodes[index];
    const std::size_t next = node.next;
    // Children come after their parent, so every walk ends.
    const bool is_sound = node.feature == kLeaf ? next + output_count <= leaf_values.size()
                                                : node.feature < importance.size() &&
                                                      next > index && next + 1 < nodes.size();
    if (!is_sound) return false;
  }
  return output_count > 0 && !roots.empty() &&
         std::all_of(roots.begin(), roots.end(), [&](auto root) { return root < nodes.size(); });
}

}  // namespace gemmcast::forest
