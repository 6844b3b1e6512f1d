#pragma once

// `plan serving`: see docs/serving.md.

#include "gemmcast/job.hpp"

namespace gemmcast {

class Traffic;

/// `fixed` is static batching: one batch from start to end. `offline` queues all requests at once.
enum class Batching : std::uint8_t { continuous, fixed, offline };
enum class Arrivals : std::uint8_t { poisson, even };

/// One replica of a server, and its load.
struct Serving : Job {
  /// Whose memory rules and flags apply. Empty means the newest that was checked.
  std::optional<std::string> engine_version{};
  Batching batching = Batching::continuous;
  /// Means over the requests, and standard deviations over those.
  double input_tokens = 1024, output_tokens = 256, input_spread = 0, output_spread = 0;
  /// The output that a decoding sequence has on average, which is another way to state its spread.
  std::optional<double> generated_tokens{};
  /// Requests that are under way, each followed by another; or else requests that come at a rate.
  std::optional<double> concurrency{}, rate_per_s{};
  Arrivals arrivals = Arrivals::poisson;
  /// Sent to an empty server. Empty means a steady state, or ten for each client of a closed loop.
  std::optional<std::int64_t> requests{};
  /// In place of the lengths, the arrivals and their number. Its clock is scaled to the rate.
  std::shared_ptr<const Traffic> traffic{};
  /// So many carry the whole rate, and are dealt the traffic's requests in turn.
  std::int64_t replicas = 1;

  /// The engine's own settings. What is left empty is chosen so that it starts.
  std::optional<std::int64_t> max_batch{}, chunk_tokens{}, max_length{};
  std::optional<double> memory_fraction{};

  /// Of each prompt, where the traffic has no hashes.
  double prefix_hit_share = 0;
  std::optional<std::int64_t> draft_tokens{};
  double acceptance_share = 0.7;
  bool is_disaggregated = false;
  /// For each decoding replica. Empty means enough, split as decoding is.
  std::optional<double> prefill_gpus{};
  std::optional<std::int64_t> prefill_tensor{}, prefill_attention_data{};
};

/// The most that each time may be.
struct Targets {
  std::optional<double> ttft_ms{}, tpot_ms{}, ttft_p99_ms{}, tpot_p99_ms{};

  [[nodiscard]] bool empty() const { return !ttft_ms && !tpot_ms && !ttft_p99_ms && !tpot_p99_ms; }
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

/// Over the requests. A request's TPOT is its own mean.
struct Latency {
  double mean_ms = 0, p50_ms = 0, p99_ms = 0;
};

/// Of a disaggregated server.
struct PrefillPool {
  /// Of one of its replicas.
  ParallelLayout layout{};
  /// For each decoding replica.
  double gpus = 0;
  /// Of its time.
  double busy_share = 0;
};

struct ServingPrediction {
  Start start{};
  Latency ttft{}, tpot{};
  /// Of the mean.
  Interval tpot_interval_ms{};
  /// Of the requests, those that are within both targets. Empty without targets.
  std::optional<double> met_share{};
  double output_tokens_per_s = 0;
  /// The most requests a second that it holds, within any targets.
  std::optional<double> max_rate_per_s{};
  /// The requests that run, on average while any does.
  double batch = 0;
  /// The most that the cache holds.
  double cache_sequences = 0;
  /// Of the prompts' tokens.
  double prefix_hit_share = 0;
  double preemptions_per_request = 0;
  std::optional<PrefillPool> prefill_pool{};
  std::optional<GpuPower> gpu_power{};
  std::optional<double> joules_per_token{};
  /// A typical decoding step, without any drafting.
  StepTime step{};
  /// Of the replica's busy time.
  double prefill_share = 0;
  Memory memory{};
  bool fits = true;
  /// Requests come quicker than it can serve them, so the waits grow with their number.
  bool is_overloaded = false;
  Basis basis = Basis::specification;
};

/// The most of each figure in a span of a run, for one replica.
struct ServingMoment {
  double time_s = 0;
  /// Requests.
  double waiting = 0, running = 0;
  /// Of the cache, what running requests hold.
  double cache_share = 0;
};

struct ServingGoal {
  LayoutChoice layout{};
  /// Under a rate. Empty means the fewest that meet the targets.
  std::optional<std::int64_t> replicas{};
  Targets targets{};
  Objective objective = Objective::cost;
  /// What a power limit may cost. Empty means 5, but no bound on plans that are ranked by energy.
  std::optional<double> most_slowdown_pct{};
};

struct ServingOption {
  Serving serving{};
  ServingPrediction prediction{};
  /// What keeps it from the goal; empty when it meets that.
  std::string binds{};

  /// With its share of any prefill pool.
  [[nodiscard]] double replica_gpus() const;
  [[nodiscard]] double total_gpus() const;
  [[nodiscard]] double tokens_per_gpu_s() const {
    return prediction.output_tokens_per_s / replica_gpus();
  }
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
  /// The first plan at rates up to the most that it serves, and over the time of its own load.
  std::vector<ServingOption> load_curve{};
  std::vector<ServingMoment> timeline{};
  /// Why a device has no plan at all.
  std::vector<std::string> refusals{};
};

struct ServingRequest {
  enum class Part : std::uint8_t { plans, front, limits, load, timeline };

  PlanSettings settings{};
  /// The load and the engine. The cluster and the layout come from the other members.
  Serving serving{};
  ServingGoal goal{};
  /// A named kind, a log's path, or its text.
  std::optional<std::string> traffic{};
  Part part = Part::plans;
  /// The load curve and the timeline are made whatever the part.
  bool draws = false;
};

struct ServingResult {
  workload::Workload workload{};
  ServingChoice choice{};
  /// Empty unless no plan fits and meets the targets. The options are then the closest.
  std::string failure{};
};

}  // namespace gemmcast
