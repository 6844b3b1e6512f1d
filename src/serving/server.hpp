#pragma once

#include "replay.hpp"
#include "started_pool.hpp"
#include "typical_steps.hpp"

namespace gemmcast {

/// A plan whose pools have started, and to which loads are sent.
class Server {
 public:
  /// A replay at the pace that the boards settle on. Each of the vectors is by pool.
  struct Settled {
    Replay replay;
    std::vector<simulator::Pace> paces;
    std::vector<TypicalSteps> steps;
    std::vector<TypicalSteps::Timed> timed;
  };

  /// `costs` and the workload must outlive it. Throws InputError for a plan that makes no sense.
  Server(Costs& costs, const workload::Workload& workload, Serving serving,
         StartedPool::Room room = StartedPool::Room::as_started);

  [[nodiscard]] const Serving& serving() const { return m_serving; }
  /// The one that decodes is the last.
  [[nodiscard]] StartedPool& pool() { return *m_pools.back(); }
  [[nodiscard]] StartedPool& prompt_pool() { return *m_pools.front(); }
  /// The decoding pool's, with any fault of the other's.
  [[nodiscard]] Start start() const;
  /// Null where the requests come through none.
  [[nodiscard]] const Overheads* front_end() const;

  /// In place of the plan's load, with the engine's settings as they are. It is for each replica.
  void offer(double rate_per_s, std::int64_t replicas);

  /// All but the most rate.
  ServingPrediction predict(const Targets& targets = {});
  /// Requests a second of one replica, whose queue never empties.
  double capacity_per_s();
  std::vector<ServingMoment> timeline();

  // For those who vary the pace.
  Load load();
  Settled settle(const Load& load, const Targets& targets = {});
  Replay replay_at(const Load& load, std::span<const simulator::Pace> paces,
                   const Targets& targets = {});
  /// The times and the throughput.
  ServingPrediction latencies_of(const Replay& replay, const Load& load);

 private:
  std::vector<simulator::Pool> simulated(std::span<const simulator::Pace> paces);
  void add_prefill_pool();
  void add_power(const Settled& settled, ServingPrediction& prediction) const;

  Costs& m_costs;
  const workload::Workload& m_workload;
  Serving m_serving;
  std::vector<std::unique_ptr<StartedPool>> m_pools;
  /// By pool, those that are simulated together.
  std::vector<std::size_t> m_replicas{1};
  std::optional<double> m_capacity_per_s;
};

/// Throws InputError for a load or a setting that makes no sense.
void check_serving(const workload::Workload& workload, const Serving& serving);

/// The plan as its prefill pool runs it.
Serving prefill_serving_of(Serving serving);

}  // namespace gemmcast
