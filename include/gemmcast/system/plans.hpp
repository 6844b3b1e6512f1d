#pragma once

// Ways to serve and to train a language model. docs/serving.md and docs/training.md have the
// methods, and a Session makes and searches them.

#include "gemmcast/system/network.hpp"

namespace gemmcast::system {

struct Machine {
  std::shared_ptr<const Device> device{};
  std::shared_ptr<const Topology> topology{};
  std::optional<double> power_limit_w{};
  std::optional<double> usd_per_gpu_hour{};
};

/// Where a step's time goes.
struct StepTime {
  double gemm_ms = 0, attention_ms = 0, experts_ms = 0, other_ms = 0, optimizer_ms = 0;
  double communication_ms = 0, host_ms = 0, idle_ms = 0;

  [[nodiscard]] double total_ms() const {
    return gemm_ms + attention_ms + experts_ms + other_ms + optimizer_ms + communication_ms +
           host_ms + idle_ms;
  }
};

/// `whole` is one batch from start to end, and `offline` has every request queued at once.
enum class Batching : std::uint8_t { continuous, whole, offline };

/// One replica of a server, and its load.
struct Serving {
  Machine machine{};
  /// Empty means a typical one.
  std::optional<ServingEngine> engine{};
  /// Whose memory rules and flags apply. Empty means the newest that was checked.
  std::optional<std::string> engine_version{};
  /// Empty means as the config says, or else 16 bits.
  std::optional<Dtype> kv_dtype{};
  std::int64_t tensor = 1, pipeline = 1, expert = 1, attention_data = 1;
  Batching batching = Batching::continuous;
  /// Means over the requests.
  double input_tokens = 1024, output_tokens = 256;
  /// Requests that are under way, each followed by another; or else requests that come at random.
  std::optional<double> concurrency{}, rate_per_s{};
  /// The output that a decoding sequence has on average. Empty means half of it.
  std::optional<double> generated_tokens{};
  /// The engine's own settings. What is left empty is chosen so that it starts.
  std::optional<std::int64_t> max_batch{}, chunk_tokens{}, max_length{};
  std::optional<double> memory_fraction{};

  // No measurement checks these.
  double prefix_hit_share = 0;
  std::optional<std::int64_t> draft_tokens{};
  double acceptance_share = 0.7;
  bool is_disaggregated = false;

  [[nodiscard]] std::int64_t gpus() const { return tensor * pipeline * attention_data; }
};

/// The engine's settings, and what comes of them at its start.
struct Start {
  /// Empty where no engine's rules apply.
  std::string engine_version{};
  /// Of the whole replica.
  std::int64_t max_batch = 1;
  std::int64_t chunk_tokens = 1, max_length = 1;
  double memory_fraction = 1;
  /// Of one GPU, without the cache.
  Memory memory{};
  /// What one GPU has for the cache, and the tokens that one attention group then holds.
  double cache_bytes = 0, cache_tokens = 0;
  /// Why it does not start, and why it turns the plan's requests away. Else empty.
  std::string failure{}, rejection{};
};

/// Shell commands, in which $MODEL is the checkpoint. One that does not apply is empty.
struct Launch {
  /// For one replica's first node, and for its second.
  std::string command{}, other_nodes{};
  std::string power_limit{};
  /// Whole sentences.
  std::vector<std::string> notes{};
  /// Those of the notes that may keep it from starting.
  std::vector<std::string> warnings{};
};

struct ServingPrediction {
  Start start{};
  /// Means over the requests.
  double ttft_ms = 0, tpot_ms = 0;
  Interval tpot_interval_ms{};
  /// Under a rate.
  std::optional<double> ttft_p99_ms{}, tpot_p99_ms{};
  double output_tokens_per_s = 0;
  /// Requests under way, and those of them that are in the batch.
  double concurrency = 0, batch = 0;
  /// The most that the cache holds.
  double cache_sequences = 0;
  /// Beside the replica's own, where prefill has GPUs to itself.
  double prefill_gpus = 0;
  std::optional<double> gpu_power_w{}, joules_per_token{};
  /// One decoding step.
  StepTime step{};
  /// Of the replica's time.
  double prefill_share = 0;
  Memory memory{};
  bool fits = true;
  /// Requests come quicker than it can serve them, so the times are those at its fullest.
  bool is_overloaded = false;
  Basis basis = Basis::specification;
};

/// What plans are ranked by. Without prices, `cost` is the GPUs' time.
enum class Objective : std::uint8_t { cost, gpus, energy, time };

/// What a search may choose. A split that is left empty is searched.
struct ServingGoal {
  std::optional<std::int64_t> most_gpus{}, tensor{}, pipeline{}, expert{}, attention_data{};
  /// The most that the means may be.
  std::optional<double> ttft_ms{}, tpot_ms{};
  Objective objective = Objective::cost;
};

struct ServingOption {
  Serving serving{};
  ServingPrediction prediction{};
  /// So many carry the whole rate.
  std::int64_t replicas = 1;
  /// What keeps it from the goal; empty when it meets that.
  std::string binds{};

  [[nodiscard]] double replica_gpus() const {
    return static_cast<double>(serving.gpus()) + prediction.prefill_gpus;
  }
  [[nodiscard]] double total_gpus() const;
  [[nodiscard]] double tokens_per_gpu_s() const {
    return prediction.output_tokens_per_s / replica_gpus();
  }
  [[nodiscard]] std::optional<double> usd_per_million_tokens() const;
};

struct ServingChoice {
  /// Best first. Where none meets the goal, these come closest.
  std::vector<ServingOption> options{};
  /// On each device, those that none beats both for each user and for each GPU.
  std::vector<ServingOption> front{};
  /// Why a device has no plan at all.
  std::vector<std::string> refusals{};
};

struct Training {
  Machine machine{};
  /// Empty or unknown means a typical one.
  std::string framework{};
  Dtype dtype = Dtype::bf16;
  std::int64_t gpus = 1, tensor = 1, pipeline = 1, context = 1, expert = 1, virtual_stages = 1;
  bool is_sequence_parallel = true;
  Sharding sharding = Sharding::none;
  Recompute recompute = Recompute::none;
  std::optional<std::int64_t> lora_rank{};
  std::int64_t sequence = 2048, micro_batch = 1, global_batch = 1;
  /// Of the whole run.
  std::optional<double> tokens{};

  [[nodiscard]] std::int64_t replicas() const { return gpus / (tensor * pipeline * context); }
};

struct TrainingPrediction {
  StepTime step{};
  Interval step_interval_ms{};
  double tokens_per_s = 0;
  /// Of the peak at the run's dtype, without what is computed again.
  double mfu = 0;
  std::optional<double> gpu_power_w{}, joules_per_token{};
  Memory memory{};
  bool fits = true;
  /// The memory is within its error of the board's.
  bool is_close = false;
  Basis basis = Basis::specification;
};

/// What is left empty is searched. With both `tensor` and `pipeline`, only the other splits are.
struct TrainingGoal {
  std::optional<std::int64_t> most_gpus{}, tensor{}, pipeline{}, context{}, expert{},
      virtual_stages{}, micro_batch{}, global_batch{};
  std::optional<Sharding> sharding{};
  std::optional<Recompute> recompute{};
  /// Asks for the fewest GPUs that finish in this time.
  std::optional<double> days{};
  Objective objective = Objective::time;
  /// What a lower power limit may cost.
  double most_slowdown_pct = 5;
};

struct TrainingOption {
  Training training{};
  TrainingPrediction prediction{};

  /// Of the whole run, where its tokens are known.
  [[nodiscard]] std::optional<double> days() const;
};

struct TrainingChoice {
  /// Best first. Where none fits, these come closest.
  std::vector<TrainingOption> options{};
  /// The first at lower power limits, and the one of those that saves most within the slowdown.
  std::vector<TrainingOption> limits{};
  std::optional<std::size_t> best_limit{};
  /// Where none fits or none is in time, the changes that would help.
  std::vector<std::string> advice{};
};

}  // namespace gemmcast::system
