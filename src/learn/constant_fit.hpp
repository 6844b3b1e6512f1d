#pragma once

#include <cstdint>

#include "model.hpp"

namespace gemmcast::learn {

struct ConstantFitOptions {
  /// Leave alone the scopes that other devices share.
  bool device_only = false;
  std::size_t most_rows = 24000;
  int most_steps = 20;
  std::uint64_t seed = 0;
  int threads = 1;
};

/// Adds to the model's offsets so that its physics, times whatever layers it has, fits the rows.
void fit_constants(Model& model, const Rows& rows, const ConstantFitOptions& options);

}  // namespace gemmcast::learn
