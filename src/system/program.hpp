#pragma once

#include "gemmcast/system/network.hpp"

namespace gemmcast::system {

/// Kernels of one kind and size, on one GPU.
struct Task {
  enum class Kind : std::uint8_t {
    gemm,
    pointwise,
    convolution,
    depthwise,
    attention,
    stream,
    reduction,
    layout
  };

  Kind kind = Kind::stream;
  /// Among the workload's; past the end for the optimizer.
  std::size_t operation = 0;
  double count = 1;
  double kernels = 1;
  // Of one instance.
  double bytes = 0;
  double operations = 0;
  /// The largest tensors that are in use at once, which decide whether the cache holds them.
  double working_bytes = 0;
  double new_bytes = 0;
  Gemm gemm{};
  bool is_backward = false;
  bool is_winograd = false;

  // From the GEMM model.
  double gemm_ms = 0;
  double power_w = 0;
  /// Of the SMs, the share that it keeps busy.
  double fill = 1;
};

enum class Phase : std::uint8_t { forward, training, first_token, decode };

/// All-reduces of one size.
struct Exchange {
  double bytes = 0;
  double count = 1;
  std::int64_t gpus = 1;
  /// How far apart the GPUs lie.
  std::int64_t stride = 1;
};

/// What one GPU runs in one step. Its time, energy and memory follow from this alone.
struct Program {
  /// For one microbatch, through all stages.
  std::vector<Task> tasks;
  /// The names and counts of the operations that the tasks come from.
  std::vector<std::pair<std::string, std::int64_t>> sources;
  /// The tasks wait for these.
  std::vector<Exchange> exchanges;
  /// Once in a step, while the backward pass goes on.
  std::optional<Exchange> gradients;

  double microbatches = 1;
  /// Taken to be even, so each GPU runs its share of the tasks.
  double stages = 1;
  /// What passes between two stages, how often for each microbatch, and to which GPU at the
  /// farthest.
  double boundary_bytes = 0;
  double boundary_crossings = 1;
  std::int64_t farthest_stage_gpu = 0;
  /// Sequences that the host samples from before the next step can start.
  double sampled_sequences = 0;
  /// Copies of it that share the GPU.
  double jobs = 1;
  double operations = 0;

  /// Weights, gradients and the optimizer's state.
  double resident_bytes = 0;
  /// Kept for the backward pass, or else the most that is live at once.
  double activation_bytes = 0;
  double cache_bytes = 0;

  // Weighed by the GEMMs' time.
  Interval log_error{};
  Basis basis = Basis::specification;
  Basis power_basis = Basis::specification;
};

/// 16 bits for the narrower types, whose other kernels stay at that.
double activation_bytes_of(Dtype dtype);

/// Of one parameter as it is stored for inference, scales included.
double weight_bytes_of(const Run& run);

/// `run` has its defaults filled in.
Program lower(const workload::Workload& workload, const Run& run, Phase phase);

/// An LU factorisation.
Program lower_linpack(std::int64_t order, const Run& run);

}  // namespace gemmcast::system
