#pragma once

// `plan serving`: see docs/serving.md.

#include "gemmcast/job.hpp"

namespace gemmcast {

/// `fixed` is static batching: one batch from start to end. `offline` queues all requests at once.
enum class Batching : std::uint8_t { continuous, fixed, offline };

/// One replica of a server, and its load.
struct Serving : Job {
  /// Whose memory rules and flags apply. Empty means the newest that was checked.
  std::optional<std::string> engine_version{};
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
  std::optional<GpuPower> gpu_power{};
  std::optional<double> joules_per_token{};
  /// One decoding step.
  StepTime step{};
  /// Of the replica's time.
  double prefill_share = 0;
  Memory memory{};
  bool fits = true;
  /// Requests come quicker than it can serve them, so the times are those at its largest batch.
  bool is_overloaded = false;
  Basis basis = Basis::specification;
};

struct ServingGoal {
  LayoutChoice layout{};
  /// The most that the means may be.
  std::optional<double> ttft_ms{}, tpot_ms{};
  Objective objective = Objective::cost;
  /// What a power limit may cost. Empty means 5, but no bound on plans that are ranked by energy.
  std::optional<double> most_slowdown_pct{};
};

struct ServingOption {
  Serving serving{};
  ServingPrediction prediction{};
  /// So many carry the whole rate.
  std::int64_t replicas = 1;
  /// What keeps it from the goal; empty when it meets that.
  std::string binds{};

  [[nodiscard]] double replica_gpus() const {
    return static_cast<double>(serving.layout.gpus) + prediction.prefill_gpus;
  }
  [[nodiscard]] double total_gpus() const;
  [[nodiscard]] double tokens_per_gpu_s() const {
    return prediction.output_tokens_per_s / replica_gpus();
  }
  /// Under a rate, with those that whole replicas leave unused.
  [[nodiscard]] double gpu_hours_per_million_tokens() const;
  /// Of one GPU.
  [[nodiscard]] Bill bill() const;
  [[nodiscard]] std::optional<double> usd_per_million_tokens() const;
};

struct ServingChoice {
  /// Best first. Where none meets the goal, these come closest.
  std::vector<ServingOption> options{};
  /// On each device, those that none beats both for each user and for each GPU.
  std::vector<ServingOption> front{};
  /// The first plan's layout at the limits that its board accepts.
  std::vector<Limited<ServingOption>> limits{};
  /// Why a device has no plan at all.
  std::vector<std::string> refusals{};
};

struct ServingRequest {
  enum class Part : std::uint8_t { plans, front, limits };

  PlanSettings settings{};
  /// The load and the engine. The cluster and the layout come from the other members.
  Serving serving{};
  ServingGoal goal{};
  Part part = Part::plans;
};

struct ServingResult {
  workload::Workload workload{};
  ServingChoice choice{};
  /// Empty unless no plan fits and meets the targets. The options are then the closest.
  std::string failure{};
};

}  // namespace gemmcast
