#pragma once

#include <cmath>
#include <variant>

#include "gemmcast/system/network.hpp"
#include "ops/attention/attention.hpp"
#include "ops/experts/experts.hpp"

namespace gemmcast::system {

inline double real(std::int64_t size) { return static_cast<double>(size); }

enum class Phase : std::uint8_t { forward, training, first_token, decode };

/// Sequences that are alike.
struct Sequences {
  double count = 1;
  /// New tokens in each, and all its tokens.
  double queries = 1, keys = 1;
};

/// What a Run leaves open about one step. Networks, servers and training differ only in this.
struct Step {
  Phase phase = Phase::forward;
  /// Of one microbatch, on one group of GPUs that shares each layer.
  std::vector<Sequences> sequences{};
  double microbatches = 1;
  /// Empty means the activations'.
  std::optional<Dtype> kv_dtype{};
  /// GPUs that share out the experts.
  std::int64_t expert = 1;
  /// Groups that each run their own sequences, and pool their tokens for the experts.
  std::int64_t attention_data = 1;

  // Of training.
  std::int64_t context = 1, virtual_stages = 1;
  bool is_sequence_parallel = false;
  Sharding sharding = Sharding::none;
  Recompute recompute = Recompute::none;
  std::int64_t lora_rank = 0;
  /// Of one gradient, and of one logit at the loss's peak.
  double gradient_bytes = 4, logit_bytes = 8;

  [[nodiscard]] bool trains() const { return phase == Phase::training; }
  [[nodiscard]] double samples() const;
  /// On one GPU.
  [[nodiscard]] double tokens() const;
};

/// Kernels of one kind and size, on one GPU.
struct Task {
  enum class Kind : std::uint8_t {
    gemm,
    pointwise,
    convolution,
    attention,
    experts,
    // No model answers for those from here on.
    depthwise,
    stream,
    reduction,
    layout
  };
  using Fused = std::variant<std::monostate, ops::attention::Shape, ops::experts::Shape>;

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
  /// Beside `fused`, only its batch, dtype and weights count.
  Gemm gemm{};
  Fused fused{};
  bool is_backward = false;
  bool is_winograd = false;
  /// The last stage of a pipeline runs it.
  bool is_of_head = false;

  // From its operation's model.
  double model_ms = 0;
  double power_w = 0;
  /// Of the SMs, the share that it keeps busy.
  double fill = 1;

  [[nodiscard]] bool is_modelled() const { return kind < Kind::depthwise; }
};

/// Collectives of one size.
struct Exchange {
  /// An all-gather or a reduce-scatter counts as an all-reduce of half its bytes.
  double bytes = 0;
  double count = 1;
  std::int64_t gpus = 1;
  /// How far apart the GPUs lie.
  std::int64_t stride = 1;
  bool is_all_to_all = false;
  /// Of one, where an engine's own kernel runs it.
  std::optional<double> model_ms{};
};

/// What one GPU runs in one step. Its time, energy and memory follow from this alone.
struct Program {
  /// For one microbatch, through all stages.
  std::vector<Task> tasks;
  /// The tasks wait for these.
  std::vector<Exchange> exchanges;
  /// Of one stage. They run beside each microbatch, and beside the last one's backward pass.
  std::vector<Exchange> gathers, gradients;

  double microbatches = 1;
  double stages = 1, virtual_stages = 1;
  /// Of the layers, on the stage that has most, and on the last.
  double fullest_share = 1, last_share = 1;
  /// What passes between two stages, how often for each microbatch, and to which GPU at the
  /// farthest.
  double boundary_bytes = 0;
  double boundary_crossings = 1;
  std::int64_t farthest_stage_gpu = 0;
  /// Sequences that the host samples from before the next step can start.
  double sampled_sequences = 0;
  /// Copies of it that share the GPU.
  double jobs = 1;
  /// Those that the network needs, so without any that are done again.
  double operations = 0;
  /// Tasks from this operation on are the optimizer's.
  std::size_t operation_count = 0;

  /// Without the KV cache, which outlives a step.
  Memory memory{};

  /// Of its narrowest arithmetic.
  double peak_tflops = 0;
  // Weighed by the modelled tasks' time.
  Interval log_error{};
  Basis basis = Basis::specification;
  Basis power_basis = Basis::specification;
};

/// `run` has its defaults filled in.
Program lower(const workload::Workload& workload, const Run& run, const Step& step);

/// An LU factorisation.
Program lower_linpack(std::int64_t order, const Run& run);

/// Throws InputError for a size that no GEMM can have.
std::int64_t whole(double size);
inline double padded(double size, double unit) { return std::ceil(size / unit) * unit; }

}  // namespace gemmcast::system
