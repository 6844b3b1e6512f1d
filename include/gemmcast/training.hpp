#pragma once

// `plan training`: see docs/training.md.

#include "gemmcast/job.hpp"

namespace gemmcast {

struct Training : Job {
  std::int64_t sequence = 2048, micro_batch = 1, global_batch = 1;
  /// Of the whole run.
  std::optional<double> tokens{};
};

struct TrainingPrediction {
  StepTime step{};
  Interval step_interval_ms{};
  double tokens_per_s = 0;
  /// Of the peak at the run's dtype, without what is computed again.
  double mfu = 0;
  std::optional<GpuPower> gpu_power{};
  std::optional<double> joules_per_token{};
  Memory memory{};
  bool fits = true;
  /// The memory is within its error of the board's.
  bool is_close = false;
  Basis basis = Basis::specification;
};

/// What is left empty is searched. With both `tensor` and `pipeline`, only the other degrees are.
struct TrainingGoal {
  LayoutChoice layout{};
  std::optional<std::int64_t> micro_batch{}, global_batch{};
  std::optional<Recompute> recompute{};
  /// Asks for the fewest GPUs that finish in this time.
  std::optional<double> days{};
  Objective objective = Objective::time;
  /// What a power limit may cost. Empty means 5.
  std::optional<double> most_slowdown_pct{};
};

struct TrainingOption {
  Training training{};
  TrainingPrediction prediction{};

  /// Of the whole run, where its tokens are known.
  [[nodiscard]] std::optional<double> days() const;
  [[nodiscard]] double gpu_hours_per_million_tokens() const;
  /// Of one GPU.
  [[nodiscard]] Bill bill() const;
};

/// Flags that make a job fit, and its best plan with them.
struct Remedy {
  std::string flags{};
  TrainingOption option{};
};

/// How to run a plan in its framework. What does not apply is empty.
struct TrainingLaunch {
  /// One line of a shell. $SCRIPT and the like are the user's.
  std::string command{};
  /// JSON for Transformers, or Python for TorchTitan.
  std::string settings{};
  /// Whole sentences.
  std::vector<std::string> notes{};
};

struct TrainingChoice {
  /// Best first. Where none fits, these come closest.
  std::vector<TrainingOption> options{};
  /// The first at the limits that its board accepts.
  std::vector<Limited<TrainingOption>> limits{};
  /// Where none fits. None has a flag that it could do without, and the least GPU time is first.
  std::vector<Remedy> remedies{};
  /// Where none fits or none is in time, the changes that would help.
  std::vector<std::string> advice{};
};

struct TrainingRequest {
  enum class Part : std::uint8_t { plans, limits, scaling };

  PlanSettings settings{};
  /// The job. The cluster, the layout and the dtype come from the other members.
  Training training{};
  TrainingGoal goal{};
  /// Empty means bf16, or the nearest that the device has.
  std::optional<Dtype> dtype{};
  Part part = Part::plans;
};

struct TrainingResult {
  workload::Workload workload{};
  TrainingChoice choice{};
  /// Where it was asked for.
  std::vector<TrainingOption> scaling{};
  /// Empty unless no layout fits and is in time. The options are then the closest.
  std::string failure{};
};

}  // namespace gemmcast
