#pragma once

// Whole networks on one GPU or many. docs/networks.md has the method.

#include <memory>

#include "gemmcast/predictor.hpp"
#include "gemmcast/system/topology.hpp"
#include "gemmcast/workload.hpp"

namespace gemmcast::system {

enum class Mode : std::uint8_t { infer, train };
enum class Optimizer : std::uint8_t { none, sgd, adam };

/// What the copies of a network divide among themselves: ZeRO's stages 0 to 3.
enum class Sharding : std::uint8_t { none, optimizer, gradients, full };
/// `selective` computes norms and activations again, and keeps the results of products.
enum class Recompute : std::uint8_t { none, selective, full };

/// Of the fullest GPU.
struct Memory {
  double weights_bytes = 0, gradients_bytes = 0, optimizer_bytes = 0, cache_bytes = 0,
         activations_bytes = 0, logits_bytes = 0;
  /// Gathered weights.
  double buffers_bytes = 0;
  /// The context, the libraries' workspaces, and what the allocator cannot reuse.
  double reserve_bytes = 0;

  [[nodiscard]] double total_bytes() const {
    return weights_bytes + gradients_bytes + optimizer_bytes + cache_bytes + activations_bytes +
           logits_bytes + buffers_bytes + reserve_bytes;
  }
};

/// How a workload is run.
struct Run {
  std::shared_ptr<const Device> device{};
  Mode mode = Mode::infer;
  Dtype dtype = Dtype::fp16;
  /// For each GPU; under tensor or pipeline parallelism, for each group that holds one copy.
  std::int64_t batch = 1;
  /// Tokens in a sample or a prompt. Empty means the workload's usual number.
  std::optional<std::int64_t> sequence{};
  std::int64_t new_tokens = 256;
  Stack stack = Stack::eager;
  bool is_channels_last = false;
  /// Empty means fused wherever the dtype and the device allow it.
  std::optional<bool> fuses_attention{};
  /// 8 or 4, for inference with quantised weights.
  std::optional<int> weight_bits{};
  /// Empty means Adam for a workload with a sequence, and else SGD with momentum.
  std::optional<Optimizer> optimizer{};
  std::optional<double> power_limit_w{};

  /// What tensor and pipeline parallelism leave of these is data parallelism.
  std::int64_t gpus = 1;
  std::int64_t tensor = 1;
  std::int64_t pipeline = 1;
  std::optional<std::int64_t> microbatches{};
  /// Null means the device's own.
  std::shared_ptr<const Topology> topology{};
  /// Copies of the job that share each GPU.
  std::int64_t jobs = 1;

  [[nodiscard]] std::int64_t replicas() const { return gpus / (tensor * pipeline); }
};

/// How to divide a run among its GPUs.
struct SplitChoice {
  /// `automatic` is data parallelism where the weights fit one GPU.
  enum class Kind : std::uint8_t { automatic, data, tensor, pipeline };

  Kind kind = Kind::automatic;
  std::optional<std::int64_t> tensor{}, pipeline{}, microbatches{};

  /// Of one copy of the network.
  [[nodiscard]] std::int64_t least_gpus() const;
};

/// A run on one GPU is left as it is, so that it can stand in a list as the baseline.
Run with_split(const workload::Workload& workload, Run run, const SplitChoice& choice);

/// All instances of one operation, in one step on one GPU.
struct LayerCost {
  std::string name{};
  std::int64_t count = 0;
  double time_ms = 0;
  /// The GEMM of its forward pass, where it is a plain one.
  std::optional<Gemm> gemm{};
};

/// A prompt of `sequence` tokens, then `new_tokens` decoded one at a time.
struct Generation {
  double first_token_ms = 0;
  /// For each further token of the whole batch.
  double decode_ms = 0;
  /// Of all GPUs, while decoding.
  double decode_tokens_per_s = 0;
  // Of new tokens, with the prompt's cost spread over them.
  double tokens_per_s = 0;
  std::optional<double> joules_per_token{};
  std::optional<double> power_w{};
};

struct NetworkPrediction {
  double parameters = 0;
  /// For each sample.
  double forward_macs = 0;
  /// A forward pass, or a training step.
  double step_ms = 0;
  Interval step_interval_ms{};
  Basis basis = Basis::specification;
  Basis power_basis = Basis::specification;
  // Of all GPUs and jobs together.
  double samples_per_s = 0;
  double tflops = 0;
  std::optional<double> power_w{};
  std::optional<double> energy_j{};

  // The parts of the step.
  double compute_ms = 0;
  double host_wait_ms = 0;
  double communication_ms = 0;
  /// Pipeline bubbles, the slowest GPU, and other jobs.
  double idle_ms = 0;

  /// Of the step, the share in which a kernel runs.
  double busy_share = 0;
  double peak_share = 0;
  /// For each GPU, in binary gigabytes as makers count them.
  double memory_gb = 0;
  bool fits = true;
  std::optional<Generation> generation{};
};

/// A workload turned into kernels, with their GEMMs predicted. It costs what its distinct
/// operations do, whatever the number of layers or GPUs.
class NetworkPlan {
 public:
  /// Throws InputError for a run that makes no sense.
  NetworkPlan(Predictor& predictor, const workload::Workload& workload, const Run& run);

  [[nodiscard]] NetworkPrediction predict(const Software& software = built_in_software()) const;
  /// The costliest first.
  [[nodiscard]] std::vector<LayerCost> layers(const Software& software = built_in_software()) const;
  /// With its defaults filled in.
  [[nodiscard]] const Run& run() const;
  [[nodiscard]] std::optional<std::int64_t> linpack_order() const;

 private:
  struct Parts;
  std::shared_ptr<const Parts> m_parts;
};

/// Whether the weights alone fit one GPU's memory.
bool weights_fit(const workload::Workload& workload, const Run& run);

}  // namespace gemmcast::system
