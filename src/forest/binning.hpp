#pragma once

#include <cstdint>
#include <vector>

#include "matrix.hpp"

namespace gemmcast::forest {

/// Training data with each feature cut into bins. A value's bin is the number of edges below it.
struct BinnedFeatures {
  std::vector<std::vector<float>> edges;        ///< By feature, ascending.
  std::vector<std::vector<std::uint8_t>> bins;  ///< By feature, then row.
};

/// Cuts each feature into at most `most_bins` bins of about equal population. A feature with few
/// values gets a bin for each. Throws std::invalid_argument for a value that is not finite.
BinnedFeatures bin_features(const Matrix& features, std::size_t most_bins, int threads);

}  // namespace gemmcast::forest
