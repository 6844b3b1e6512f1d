#include "simulator.hpp"

#include <algorithm>

#include "core/time_limit.hpp"

namespace gemmcast::simulator {
namespace {

class Simulation {
 public:
  Simulation(std::span<const Pool> pools, const Feed& feed, const Observer& observer,
             std::span<Tally> tallies)
      : m_pools(pools), m_feed(feed), m_observer(observer) {
    // Those past what any step could take stay in the traffic, so a long queue needs no memory.
    double most_under_way = 0;
    for (std::size_t at = 0; const Pool& pool : pools) {
      for (std::size_t copy = 0; copy < pool.replicas; ++copy)
        m_replicas.emplace_back(pool, tallies[at]);
      most_under_way += 2 * pool.max_batch * static_cast<double>(pool.replicas * pool.groups);
      ++at;
    }
    m_most_under_way = feed.clients.value_or(static_cast<std::size_t>(most_under_way));
  }

  double run_ms() {
    constexpr std::size_t kEventsBetweenChecks = 1U << 16U;
    std::vector<Sequence> finished;
    double now_ms = 0;
    for (std::size_t events = 0; m_finished < m_feed.count; ++events) {
      if (events % kEventsBetweenChecks == 0) TimeLimit::check();
      send(now_ms);
      const auto next = std::ranges::min_element(m_replicas, {}, &Replica::next_event_ms);
      now_ms = next->next_event_ms();
      finished.clear();
      next->advance(finished);
      const bool is_last_pool = m_replicas.end() - next <= std::ssize(last_replicas());
      for (Sequence& sequence : finished)
        is_last_pool ? finish(sequence, now_ms) : hand_over(sequence, now_ms);
      if (m_observer.on_step) m_observer.on_step(moment_at(now_ms));
    }
    return now_ms;
  }

 private:
  std::span<Replica> last_replicas() { return std::span(m_replicas).last(m_pools.back().replicas); }

  [[nodiscard]] Sequence sequence_at(std::size_t ordinal) const {
    const std::span<const Traffic::Request> all = m_feed.traffic->requests();
    const std::size_t index =
        m_feed.first + ordinal / m_feed.width * m_feed.period + ordinal % m_feed.width;
    const std::size_t lap = index / all.size();
    const Traffic::Request& request = all[index % all.size()];
    // Replicas that share a log share its clock.
    const double arrival_s =
        request.arrival_s - (m_feed.period > 1 ? 0 : all[m_feed.first].arrival_s) +
        static_cast<double>(lap * all.size()) / m_feed.traffic->facts().rate_per_s;
    return {ordinal,
            static_cast<double>(request.input_tokens),
            static_cast<double>(request.output_tokens),
            {m_feed.traffic->hashes_of(request), static_cast<std::uint32_t>(lap)},
            arrival_s * m_feed.ms_per_s};
  }

  [[nodiscard]] bool is_sent(std::size_t ordinal) const {
    return m_feed.is_endless || ordinal < m_feed.count;
  }

  void send(double now_ms) {
    for (; m_sent - m_finished < m_most_under_way && is_sent(m_sent); ++m_sent) {
      Sequence sequence = sequence_at(m_sent);
      if (m_feed.clients) sequence.sent_ms = now_ms;
      sequence.ready_ms = std::max(
          now_ms, sequence.sent_ms + m_feed.request_ms + m_feed.token_ms * sequence.input_tokens);
      m_replicas[m_sent % m_pools.front().replicas].enqueue(sequence);
    }
  }

  void hand_over(Sequence& sequence, double now_ms) {
    sequence.ready_ms = now_ms + m_pools.back().times.handover_ms(sequence.input_tokens);
    sequence.prefix = {};
    last_replicas()[m_handed_over++ % last_replicas().size()].enqueue(sequence);
  }

  void finish(const Sequence& sequence, double now_ms) {
    ++m_finished;
    m_observer.on_finish(sequence, now_ms);
  }

  ServingMoment moment_at(double now_ms) {
    if (m_feed.clients) m_arrived = m_sent;
    while (!m_feed.clients && is_sent(m_arrived) && sequence_at(m_arrived).sent_ms <= now_ms)
      ++m_arrived;
    ServingMoment moment{.time_s = 1e-3 * now_ms};
    for (const Replica& replica : m_replicas)
      moment.running += static_cast<double>(replica.running());
    for (const Replica& replica : last_replicas())
      moment.cache_share =
          std::max(moment.cache_share, replica.used_bytes() / m_pools.back().cache_bytes);
    moment.waiting = static_cast<double>(m_arrived - m_finished) - moment.running;
    return moment;
  }

  std::span<const Pool> m_pools;
  const Feed& m_feed;
  const Observer& m_observer;
  /// Pool by pool.
  std::vector<Replica> m_replicas;
  std::size_t m_most_under_way = 0;
  std::size_t m_arrived = 0, m_sent = 0, m_handed_over = 0, m_finished = 0;
};

}  // namespace

double simulate_ms(std::span<const Pool> pools, const Feed& feed, const Observer& observer,
                   std::span<Tally> tallies) {
  return Simulation(pools, feed, observer, tallies).run_ms();
}

}  // namespace gemmcast::simulator
