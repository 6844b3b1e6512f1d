#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "gemmcast/learning.hpp"
#include "model.hpp"
#include "screening.hpp"

namespace gemmcast {

struct TrainOptions {
  Preset preset = Preset::standard;
  std::uint64_t seed = 0;
  /// The model does not depend on this.
  int threads = 1;
  /// Intervals take further fits on part of the rows. Without them, assumed widths are used.
  bool calibrate_intervals = true;
  std::function<void(std::string_view)> progress = [](std::string_view) {};
};

struct Trained {
  Model model;
  std::vector<Finding> findings;
  /// Distinct queries that were learnt from.
  std::size_t rows_used = 0;
};

/// A device from a user's file goes with the model, which can then be used without that file.
void remember_device(Model& model, const Device& device);

/// Learns from these rows alone. Throws InputError when none is usable.
Trained train(const Rows& rows, const TrainOptions& options = {});

/// Adapts `base` to the rows' devices. Its answers for other devices do not change.
Trained calibrate(const Model& base, const Rows& rows, const TrainOptions& options = {});

}  // namespace gemmcast
