#pragma once

#include "engines/start.hpp"
#include "simulator/group.hpp"

namespace gemmcast {

/// Replicas of one layout, as their engine starts them.
class StartedPool {
 public:
  /// `unlimited` has room for any batch, whatever an engine would make of the memory.
  enum class Room : std::uint8_t { as_started, unlimited };

  /// `costs` and the workload must outlive it. Throws InputError for a layout that cannot be run.
  StartedPool(Costs& costs, const workload::Workload& workload, Serving serving,
              simulator::Role role, Room room = Room::as_started);
  StartedPool(const StartedPool&) = delete;
  StartedPool& operator=(const StartedPool&) = delete;
  ~StartedPool() = default;

  [[nodiscard]] const Serving& serving() const { return m_serving; }
  [[nodiscard]] const Start& start() const { return m_start; }
  [[nodiscard]] simulator::Role role() const { return m_role; }
  [[nodiscard]] const Overheads& overheads() const { return m_overheads; }
  [[nodiscard]] simulator::Passes passes() const {
    return {m_chunk_tokens, m_scheduling.overlaps_stages ? real(m_serving.layout.pipeline) : 1};
  }
  /// Of one replica: the plan's requests that its cache holds, and that it can run at once.
  [[nodiscard]] double cache_sequences() const { return sequences_of(m_request_tokens); }
  [[nodiscard]] double most_batch() const { return most_batch_of(m_request_tokens); }
  [[nodiscard]] double most_batch_of(double tokens) const;

  /// They last until those of another pace are asked for.
  simulator::StepTimes& step_times(const simulator::Pace& pace = {});
  simulator::Pool simulated(std::size_t replicas, const simulator::Pace& pace);

 private:
  /// 0 where it does not start.
  [[nodiscard]] double sequences_of(double tokens) const;

  Costs& m_costs;
  Serving m_serving;
  simulator::Role m_role;
  simulator::StepParts m_parts;
  engines::Footprint m_footprint;
  Overheads m_overheads;
  Start m_start;
  engines::Scheduling m_scheduling;
  simulator::Grid m_sequence_bytes;
  /// A plan that would not start is timed as if it had all the memory that it wants.
  double m_cache_bytes = HUGE_VAL;
  /// Requests of one length that start together all reach their full length together.
  double m_request_tokens;
  double m_max_batch = 0x1p24, m_chunk_tokens = 0x1p60;
  std::optional<simulator::StepTimes> m_times;
};

}  // namespace gemmcast
