#pragma once

// For one layout, the load or the replicas that meet a goal.

#include "server.hpp"

namespace gemmcast {

/// Of what a pool could serve, the most that a plan asks of it where it may choose. Above this, its
/// queue is at the mercy of small errors.
inline constexpr double kMostLoad = 0.9;

/// How many times over the goal it is at worst, and in what. It is 0 for one that meets it.
std::pair<double, std::string> excess_of(const ServingOption& option, const ServingGoal& goal);

/// Under the server's load as it is.
ServingOption option_of(Server& server, const ServingGoal& goal);

/// For each replica, within the targets. `known` is the server's answer under its own load, which
/// this then changes. It is empty without continuous batching, or where no rate meets the targets.
std::optional<double> most_rate_per_s(Server& server, const ServingOption& known,
                                      const Targets& targets);

/// The largest closed loop that is worth trying on the pool.
double most_concurrency(StartedPool& pool, const Targets& targets);

class Sizing {
 public:
  /// All three must outlive it.
  Sizing(Costs& costs, const workload::Workload& workload, const ServingGoal& goal)
      : m_costs(costs), m_workload(workload), m_goal(goal) {}

  /// A given concurrency stays. Under a rate, which is that of all replicas, it has the fewest that
  /// meet the goal; and else the most concurrency that does. Failing that, it comes closest.
  /// `near` is the answer for a plan much like it, from which the search then starts.
  [[nodiscard]] ServingOption sized(const Serving& serving,
                                    const ServingOption* near = nullptr) const;

 private:
  [[nodiscard]] ServingOption busiest(Serving serving, const ServingOption* near) const;
  [[nodiscard]] ServingOption fewest_replicas(const Serving& serving,
                                              const ServingOption* near) const;
  [[nodiscard]] ServingOption with_prefill_pool(const Serving& serving) const;
  [[nodiscard]] ServingOption fewest_prefill_replicas(Serving serving) const;
  [[nodiscard]] ServingOption tried(const Serving& serving) const;

  Costs& m_costs;
  const workload::Workload& m_workload;
  const ServingGoal& m_goal;
};

}  // namespace gemmcast
