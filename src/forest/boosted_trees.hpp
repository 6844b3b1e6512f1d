#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "matrix.hpp"

namespace gemmcast::forest {

struct BoostingOptions {
  /// Rounded up to whole groups of 32.
  int trees = 512;
  /// 4 to 8.
  int depth = 6;
  double learning_rate = 0.1;
  /// A leaf leans on its parent's value as much as on this many rows of its own.
  double prior_rows = 5;
  /// A tree's splits are chosen on a sample of rows and features. Its leaves use every row.
  double row_share = 0.5;
  std::size_t most_rows_per_tree = 20000;
  double feature_share = 0.5;
  /// Huber's threshold, in median absolute residuals. Small values aim at the median, which wild
  /// rows cannot drag.
  double huber_width = 1;
  std::uint64_t seed = 0;
  int threads = 1;

  /// For ranking: each row's group, numbered from 0, or empty for none. What a group's rows have in
  /// common does not change their order, so only `shared_error_share` of it counts as error.
  std::span<const std::uint32_t> groups{};
  double shared_error_share = 0.2;

  /// A row counts `exp(-lean * residual)` times. Where targets are logarithms, 1 aims at the least
  /// percentage error, and more also discounts rows that are far too high.
  double lean = 0;
};

/// Gradient-boosted oblivious trees: all nodes of a level ask the same question, so a row's leaf
/// is a few bits that need no branch. Leaves are bytes, which lets SIMD shuffles look them up.
struct BoostedTrees {
  static constexpr std::size_t kGroupTrees = 32;
  static constexpr std::size_t kMostBins = 64;
  static constexpr std::size_t kMostFeatures = 128;
  /// Each feature's edges are padded with infinity to a multiple of this.
  static constexpr std::size_t kEdgeStride = 8;

  std::uint32_t depth = 4;
  /// Feature f owns edges[edge_starts[f]] up to edges[edge_starts[f + 1]].
  std::vector<std::uint32_t> edge_starts;
  std::vector<float> edges;
  /// By group, level, then tree. Bit `level` of the leaf is set when the feature's bin is above
  /// the split's.
  std::vector<std::uint8_t> split_features;
  std::vector<std::int8_t> split_bins;
  /// By tree, then leaf, in units of the group's scale.
  std::vector<std::int8_t> leaves;
  std::vector<float> group_scales;
  /// By feature: the fall in loss that its splits gave.
  std::vector<float> gains;

  [[nodiscard]] std::size_t feature_count() const { return gains.size(); }
  [[nodiscard]] std::size_t tree_count() const { return group_scales.size() * kGroupTrees; }

  /// Both forms give the same bits, on any processor. Columns past `feature_count` are ignored.
  [[nodiscard]] float predict(std::span<const float> features) const;
  [[nodiscard]] std::vector<float> predict(const Matrix& features) const;
  /// Whether `predict` is safe on this structure. For ensembles that were read from a file.
  [[nodiscard]] bool is_well_formed() const;
};

/// `weights` may be empty. The same seed gives the same trees on any number of threads. Throws
/// std::invalid_argument for empty, mismatched or non-finite data.
BoostedTrees fit_boosted_trees(const Matrix& features, std::span<const float> targets,
                               std::span<const float> weights, const BoostingOptions& options);

}  // namespace gemmcast::forest
