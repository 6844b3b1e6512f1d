#pragma once

// Which power limit or clock saves energy, for a kernel or any job.

#include <algorithm>
#include <span>

#include "gemmcast/job.hpp"

namespace gemmcast::power {

inline constexpr double kUsualSlowdownPct = 5;

/// Round values from `highest` down to `lowest`, with `given`.
std::vector<double> round_settings(double lowest, double highest, double step,
                                   std::vector<double> given);
/// Between the round limits of a board.
double limit_step_w(const Device& device);
/// Highest first. `asked_w` is among them.
std::vector<double> accepted_limits_w(const Device& device, double asked_w);

/// The same work, at one limit or clock.
struct Outcome {
  double setting = 0, limit_w = 0;
  /// The GPUs' time for it, in any unit, and one GPU's power.
  double gpu_time = 0, gpu_power_w = 0;
  /// What a user waits for, where that can grow more than the GPUs' time.
  double latency = gpu_time;
  bool meets_goal = true;
};

/// Of the change between the two, the logarithm of the part that the model must foretell. That is
/// the power's, unless both are at their limits, which leaves the time's.
double foretold_change(const Outcome& asked, const Outcome& other, double host_w = 0);

struct Terms {
  /// Of that change, the share by which the energy may come out higher.
  double saving_error = 0;
  std::optional<double> most_slowdown_pct{};
  /// For each GPU.
  std::optional<double> host_w{};
};

/// `others` go from the highest setting down.
std::vector<Tradeoff> tradeoffs_of(const Outcome& asked, std::span<const Outcome> others,
                                   const Terms& terms);

/// `answer_on` answers for a cluster, and `outcome_of` gives an answer's Outcome but for its
/// limit. It is empty for a device that takes no limit.
template <typename Answer>
std::vector<Limited<Answer>> sweep_limits(Cluster cluster, Terms terms, const auto& answer_on,
                                          const auto& outcome_of) {
  const Device& device = *cluster.device;
  if (device.is_cpu() || device.min_power_limit_w == device.max_power_limit_w) return {};
  const double asked_w = cluster.power_limit_w.value_or(device.tdp_w);
  std::vector<Limited<Answer>> curve;
  std::vector<Outcome> outcomes;
  for (const double limit_w : accepted_limits_w(device, asked_w)) {
    cluster.power_limit_w = limit_w;
    curve.push_back({answer_on(cluster)});
    Outcome& outcome = outcomes.emplace_back(outcome_of(curve.back().answer));
    outcome.setting = outcome.limit_w = limit_w;
  }
  terms.host_w = cluster.site.host_w;
  const Outcome& asked = *std::ranges::find(outcomes, asked_w, &Outcome::setting);
  for (std::size_t at = 0; const Tradeoff& tradeoff : tradeoffs_of(asked, outcomes, terms))
    curve[at++].tradeoff = tradeoff;
  return curve;
}

}  // namespace gemmcast::power
