#pragma once

#include <deque>

#include "group.hpp"

namespace gemmcast::simulator {

/// What the replicas of a pool did, all together.
struct Tally {
  /// Steps of one kind. The batch is summed over them and over the attention groups.
  struct Steps {
    double count = 0, time_ms = 0;
    Batch batch{};
  };

  Steps decode{}, prompt{};
  /// The requests that ran, times how long they did.
  double running_ms = 0;
  double input_tokens = 0, hit_tokens = 0, preemptions = 0;
  /// On any GPU.
  double most_cache_bytes = 0;

  [[nodiscard]] double busy_ms() const { return decode.time_ms + prompt.time_ms; }
};

/// One engine: a queue, and attention groups that step together. Steps in which nothing changes but
/// the sequences' lengths are taken as one stretch.
class Replica {
 public:
  /// Both must outlive it.
  Replica(const Pool& pool, Tally& tally);
  Replica(Replica&&) = default;

  /// It may be ready only later. The queue keeps the order in which they are given.
  void enqueue(const Sequence& sequence);
  /// When it next begins or ends a stretch. Infinite where it has no request.
  [[nodiscard]] double next_event_ms() const;
  /// Goes to that event, and adds the requests that it is done with.
  void advance(std::vector<Sequence>& finished);

  [[nodiscard]] std::size_t running() const { return m_running; }
  /// Of its fullest group.
  [[nodiscard]] double used_bytes() const { return m_used_bytes; }

 private:
  void begin_stretch();
  void admit_ready(double seen_ms);
  void end_stretch(std::vector<Sequence>& finished);
  /// Of a stretch whose steps take so long.
  [[nodiscard]] double steps_until_seen(const Sequence& sequence, double step_ms) const;

  const Pool& m_pool;
  Tally& m_tally;
  std::deque<Sequence> m_queue;
  std::vector<Group> m_groups;
  std::vector<Batch> m_batches;
  std::size_t m_running = 0;
  double m_used_bytes = 0;
  /// The stretch that is under way, if it has any steps; else the end of the last one.
  double m_start_ms = 0, m_steps = 0, m_step_ms = 0;
};

}  // namespace gemmcast::simulator
