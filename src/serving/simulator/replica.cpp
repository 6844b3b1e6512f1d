#include "replica.hpp"

#include <algorithm>

namespace gemmcast::simulator {

Replica::Replica(const Pool& pool, Tally& tally)
    : m_pool(pool), m_tally(tally), m_batches(pool.groups) {
  m_groups.reserve(pool.groups);
  while (m_groups.size() < pool.groups) m_groups.emplace_back(pool);
}

double Replica::steps_until_seen(const Sequence& sequence, double step_ms) const {
  const double steps = std::max(0.0, std::ceil((sequence.ready_ms - m_start_ms) / step_ms));
  return std::max(1.0, m_pool.scheduling.schedules_ahead ? steps + 1 : steps);
}

void Replica::enqueue(const Sequence& sequence) {
  if (m_queue.empty() && m_steps > 1)
    m_steps = std::min(m_steps, steps_until_seen(sequence, m_step_ms));
  m_queue.push_back(sequence);
}

double Replica::next_event_ms() const {
  if (m_running > 0) return m_start_ms + m_steps * m_step_ms;
  return m_queue.empty() ? HUGE_VAL : std::max(m_start_ms, m_queue.front().ready_ms);
}

void Replica::advance(std::vector<Sequence>& finished) {
  m_steps > 0 ? end_stretch(finished) : begin_stretch();
}

void Replica::admit_ready(double seen_ms) {
  while (!m_queue.empty() && m_queue.front().ready_ms <= seen_ms) {
    const Sequence& next = m_queue.front();
    const Group::Running placed = m_groups.front().placed(next);
    std::optional<std::size_t> emptiest;
    for (std::size_t at = 0; at < m_groups.size(); ++at) {
      if ((!emptiest || m_groups[at].size() < m_groups[*emptiest].size()) &&
          m_groups[at].has_room(placed))
        emptiest = at;
    }
    if (!emptiest) return;
    const double hit_tokens = m_groups[*emptiest].admit(placed, m_batches[*emptiest]);
    if (!next.first_token_ms) {
      m_tally.input_tokens += next.input_tokens;
      m_tally.hit_tokens += hit_tokens;
    }
    ++m_running;
    m_queue.pop_front();
  }
}

void Replica::begin_stretch() {
  const bool was_idle = m_running == 0;
  m_start_ms = next_event_ms();
  // The margin is for rounding, as a stretch is cut to end just when a request is seen.
  const double seen_ms =
      m_start_ms + 1e-6 - (m_pool.scheduling.schedules_ahead && !was_idle ? m_step_ms : 0);
  for (std::size_t at = 0; Group & group : m_groups) {
    while (const std::optional<Sequence> preempted = group.preempt()) {
      m_queue.push_front(*preempted);
      --m_running;
      ++m_tally.preemptions;
    }
    group.begin_step(m_batches[at++]);
  }
  if (was_idle || !m_pool.is_static) admit_ready(seen_ms);

  m_steps = HUGE_VAL;
  for (std::size_t at = 0; Group & group : m_groups)
    m_steps = std::min(m_steps, group.close_step(m_batches[at++]));
  // One that was seen and not admitted waits for another to finish, which ends the stretch anyway.
  const bool awaits_request = m_steps > 1 && !m_queue.empty() && m_queue.front().ready_ms > seen_ms;
  const double middle = awaits_request && !was_idle
                            ? std::min(m_steps, steps_until_seen(m_queue.front(), m_step_ms)) / 2
                            : m_steps / 2;
  for (Batch& batch : m_batches) batch.keys += batch.decoding * middle * m_pool.tokens_per_step;
  m_step_ms = m_pool.times.step_ms(m_batches);
  if (awaits_request) m_steps = std::min(m_steps, steps_until_seen(m_queue.front(), m_step_ms));
}

void Replica::end_stretch(std::vector<Sequence>& finished) {
  const bool has_prompt = std::ranges::any_of(m_batches, &Batch::chunks);
  Tally::Steps& tally = has_prompt ? m_tally.prompt : m_tally.decode;
  const double time_ms = m_steps * m_step_ms;
  tally.count += m_steps;
  tally.time_ms += time_ms;
  m_tally.running_ms += time_ms * static_cast<double>(m_running);
  const std::size_t earlier = finished.size();
  m_used_bytes = 0;
  for (std::size_t at = 0; Group & group : m_groups) {
    const Batch& batch = m_batches[at++];
    tally.batch.decoding += m_steps * batch.decoding;
    tally.batch.keys += m_steps * batch.keys;
    tally.batch.chunks += batch.chunks;
    tally.batch.chunk_tokens += batch.chunk_tokens;
    m_used_bytes =
        std::max(m_used_bytes, group.finish_steps(m_steps, m_start_ms + m_step_ms, finished));
  }
  m_tally.most_cache_bytes = std::max(m_tally.most_cache_bytes, m_used_bytes);
  m_running -= finished.size() - earlier;
  m_start_ms += time_ms;
  m_steps = 0;
}

}  // namespace gemmcast::simulator
