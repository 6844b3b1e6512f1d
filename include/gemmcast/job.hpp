#pragma once

// What networks, servers and training runs share: where a job runs, and how it is split.

#include "gemmcast/predictor.hpp"
#include "gemmcast/settings.hpp"
#include "gemmcast/workload.hpp"

namespace gemmcast {

class Fabric;

/// Where the GPUs stand. Each figure is the user's, and what is empty is left out of the bill.
struct Site {
  /// What the rest of the machine draws, for each GPU.
  std::optional<double> host_w{};
  std::optional<double> pue{}, usd_per_kwh{}, co2_g_per_kwh{};
  /// Of constant use, over which a purchase is spread.
  double years = 3;
};

/// Nodes of one kind of GPU, as many as a job needs.
struct Cluster {
  std::shared_ptr<const Device> device{};
  std::shared_ptr<const Fabric> fabric{};
  /// For each GPU.
  std::optional<double> power_limit_w{}, clock_mhz{}, usd_per_gpu_hour{}, purchase_usd{};
  Site site{};
  /// For its collectives, where it came with timings of its own. Null means the session's.
  std::shared_ptr<const Model> link_model{};
};

/// The flags that describe a cluster, whatever its device. Each limit and clock gives a cluster of
/// its own.
struct ClusterSettings {
  std::vector<PowerLimit> power_limits{};
  std::vector<double> clocks_mhz{};
  /// A preset, and imported files.
  std::vector<std::string> links{};
  std::optional<std::int64_t> gpus_per_node{};
  /// Of one node.
  std::optional<double> network_gbps{};
  Prices hourly_usd{}, purchase_usd{};
  Site site{};
};

/// One GPU's means over a job.
struct GpuPower {
  double mean_w = 0;
  Interval interval_w{};
  /// Empty for a CPU.
  std::optional<double> clock_mhz{};
};

/// For one hour. A part is empty where a figure that it needs is missing.
struct Bill {
  /// With the host and the PUE.
  std::optional<double> facility_w{};
  std::optional<double> electricity_usd{}, co2_kg{};
  /// Rent includes the electricity. Owning is the purchase's share and the electricity.
  std::optional<double> rent_usd{}, owning_usd{};
  /// The cheaper of those two.
  std::optional<double> usd{};
  /// Of constant use, after which buying has cost less than renting. Empty where it never does.
  std::optional<double> break_even_days{};
  std::vector<std::string_view> leaves_out{};
};

/// An answer under another power limit.
template <typename Answer>
struct Limited {
  Answer answer{};
  Tradeoff tradeoff{};
};

/// What data-parallel replicas divide among themselves: ZeRO's stages 0 to 3.
enum class Sharding : std::uint8_t { none, optimizer, gradients, full };

/// The degrees of parallelism. What they leave of the GPUs is data parallelism.
struct ParallelLayout {
  std::int64_t gpus = 1;
  std::int64_t tensor = 1, pipeline = 1, context = 1, expert = 1;
  /// Groups that each run their own sequences, and pool their tokens for the experts.
  std::int64_t attention_data = 1;
  std::int64_t virtual_stages = 1;
  /// It counts in training alone.
  bool is_sequence_parallel = true;
  Sharding sharding = Sharding::none;

  [[nodiscard]] std::int64_t replica_gpus() const {
    return tensor * pipeline * context * attention_data;
  }
  [[nodiscard]] std::int64_t replicas() const { return gpus / replica_gpus(); }
};

/// A layout as a user gives it. A search tries what is left empty, on up to `gpus`.
struct LayoutChoice {
  std::optional<std::int64_t> gpus{}, tensor{}, pipeline{}, context{}, expert{}, attention_data{},
      virtual_stages{};
  std::optional<Sharding> sharding{};
  bool is_sequence_parallel = true;

  /// With no search: an empty degree is 1, and empty GPUs are one replica's.
  [[nodiscard]] ParallelLayout as_given() const;
};

enum class Mode : std::uint8_t { infer, train };
enum class Stack : std::uint8_t { eager, compiled };
enum class Optimizer : std::uint8_t { none, sgd, adam, adam_8bit, adafactor, muon };
/// Which linear layers get adapters. `attention` is the query, key, value and output.
enum class LoraTargets : std::uint8_t { all, attention, qkv, qv, mlp };
/// What is kept in the host's memory. With the weights go their gradients and the optimizer.
enum class Offload : std::uint8_t { none, optimizer, weights };
/// `selective` computes norms and activations again, and keeps the results of products.
enum class Recompute : std::uint8_t { none, selective, full };

/// Where and how a workload runs, whatever its batch.
struct Job {
  Cluster cluster{};
  ParallelLayout layout{};
  Mode mode = Mode::infer;
  Dtype dtype = Dtype::bf16;
  Stack stack = Stack::compiled;
  /// What generates, and what trains, where that is compiled. Empty means a typical one.
  std::optional<ServingEngine> engine{};
  std::string framework{};
  /// Empty means as the config says, or else the activations'.
  std::optional<Dtype> kv_dtype{};
  /// Empty means fused under an engine or a framework, and wherever PyTorch can.
  std::optional<bool> fuses_attention{};
  bool is_channels_last = false;
  /// Empty means Adam for a workload with a sequence, and else SGD with momentum.
  std::optional<Optimizer> optimizer{};
  Recompute recompute = Recompute::none;
  std::optional<std::int64_t> lora_rank{};
  LoraTargets lora_targets = LoraTargets::all;
  /// fp32, with master weights; or bf16, with none.
  Dtype optimizer_dtype = Dtype::fp32;
  /// The logits are never held whole. Empty means as the framework has it.
  std::optional<bool> fuses_loss{};
  Offload offload = Offload::none;
  /// Copies of it that share each GPU.
  std::int64_t jobs = 1;

  [[nodiscard]] const Device& device() const { return *cluster.device; }
  [[nodiscard]] bool trains() const { return mode == Mode::train; }
};

/// The peak, on the GPU where that is highest.
struct Memory {
  double weights_bytes = 0, gradients_bytes = 0, optimizer_bytes = 0, cache_bytes = 0,
         activations_bytes = 0, logits_bytes = 0;
  /// Gathered, cast or widened weights, and the optimizer's temporaries.
  double buffers_bytes = 0;
  /// The context, the libraries' workspaces, and what the allocator cannot reuse.
  double reserve_bytes = 0;

  [[nodiscard]] double total_bytes() const {
    return weights_bytes + gradients_bytes + optimizer_bytes + cache_bytes + activations_bytes +
           logits_bytes + buffers_bytes + reserve_bytes;
  }
  /// PyTorch's `max_memory_allocated`.
  [[nodiscard]] double allocated_bytes() const { return total_bytes() - reserve_bytes; }
};

/// Where a step's time goes, on one GPU.
struct StepTime {
  double gemm_ms = 0, attention_ms = 0, experts_ms = 0, other_ms = 0, optimizer_ms = 0;
  /// What is exposed of each.
  double communication_ms = 0, host_ms = 0;
  /// Pipeline bubbles, stragglers, and other jobs.
  double idle_ms = 0;

  [[nodiscard]] double compute_ms() const {
    return gemm_ms + attention_ms + experts_ms + other_ms + optimizer_ms;
  }
  [[nodiscard]] double total_ms() const {
    return compute_ms() + communication_ms + host_ms + idle_ms;
  }
};

/// What plans are ranked by. Without prices, `cost` is the GPUs' time.
enum class Objective : std::uint8_t { cost, gpus, energy, time };

/// What both plans take.
struct PlanSettings {
  /// A built-in name, a path, or the JSON text of a config.json.
  std::optional<std::string> config{};
  std::vector<std::string> devices{};
  /// Empty means as the config says.
  std::optional<Weights> weights{};
  ClusterSettings cluster{};
  /// Instead of `weights`, such as `q4_k_m`.
  std::optional<std::string> gguf_type{};
  std::optional<int> top{};
  /// A table of settings, instead of a search.
  std::optional<std::string> input{};
};

}  // namespace gemmcast
