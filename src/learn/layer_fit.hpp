#pragma once

#include <cstdint>

#include "model.hpp"

namespace gemmcast::learn {

struct LayerFitOptions {
  /// Add a layer for each device and leave the shared scopes alone.
  bool device_only = false;
  /// Below 1, fewer and bolder trees: for trial fits.
  double effort = 1;
  std::uint64_t seed = 0;
  int threads = 1;
};

/// Adds layers that learn what the model, as it stands, gets wrong on the rows of one family.
void fit_layers(Model& model, const Rows& rows, const LayerFitOptions& options);

}  // namespace gemmcast::learn
