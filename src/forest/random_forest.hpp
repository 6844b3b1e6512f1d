#pragma once

#include <cstdint>
#include <vector>

#include "matrix.hpp"

namespace gemmcast::forest {

struct RandomForestOptions {
  int trees = 100;
  int max_depth = 64;
  /// Counts distinct rows, as scikit-learn does.
  int min_rows_per_leaf = 1;
  /// Share of the features tried at each split.
  double feature_share = 1;
  bool bootstrap = true;
  std::uint64_t seed = 0;
  int threads = 1;
};

/// Bagged regression trees. With several outputs, a split lowers their summed squared error.
struct RandomForest {
  static constexpr std::uint32_t kLeaf = UINT32_MAX;

  struct Node {
    std::uint32_t feature = kLeaf;
    float threshold = 0;
    /// A split's left child, with its right child next; or a leaf's place in `leaf_values`.
    std::uint32_t next = 0;
  };

  std::uint32_t output_count = 0;
  std::vector<std::uint32_t> roots;
  std::vector<Node> nodes;
  std::vector<float> leaf_values;
  /// By feature: its share of the fall in squared error.
  std::vector<float> importance;

  /// One row of outputs for each row of features.
  [[nodiscard]] Matrix predict(const Matrix& features) const;
  /// Whether `predict` is safe on this structure. For forests that were read from a file.
  [[nodiscard]] bool is_well_formed() const;
};

/// The same seed gives the same forest on any number of threads. Throws std::invalid_argument
/// for empty, mismatched or non-finite data.
RandomForest fit_random_forest(const Matrix& features, const Matrix& targets,
                               const RandomForestOptions& options);

}  // namespace gemmcast::forest
