#include "replay.hpp"

#include <algorithm>

namespace gemmcast {
namespace {

simulator::Feed behind(const Overheads* front_end, simulator::Feed feed) {
  if (front_end == nullptr) return feed;
  feed.request_ms = front_end->request_ms;
  feed.token_ms = 1e-3 * front_end->token_us;
  return feed;
}

/// The slope of the times at which requests end, which waves of them hardly move.
class Slope {
 public:
  void add(double time_ms) {
    m_weighted_ms += m_count++ * time_ms;
    m_total_ms += time_ms;
  }
  [[nodiscard]] double ms_per_request() const {
    return (m_weighted_ms - m_total_ms * (m_count - 1) / 2) * 12 /
           (m_count * (m_count * m_count - 1));
  }

 private:
  double m_count = 0, m_total_ms = 0, m_weighted_ms = 0;
};

}  // namespace

Replay replay(std::span<const simulator::Pool> pools, const Load& load, const Overheads* front_end,
              const Targets& targets) {
  const double most_ttft_ms = targets.ttft_p99_ms.value_or(targets.ttft_ms.value_or(HUGE_VAL));
  const double most_tpot_ms = targets.tpot_p99_ms.value_or(targets.tpot_ms.value_or(HUGE_VAL));
  Replay all{.tallies = std::vector<simulator::Tally>(pools.size())};
  double latencies_ms = 0;
  std::size_t finished = 0;
  Slope slope;
  const simulator::Observer observer{[&](const simulator::Sequence& one, double end_ms) {
    if (finished++ < load.warm_up_requests) return;
    const double first_ms = one.first_token_ms.value();
    const double tpot_ms = (end_ms - first_ms) / std::max(1.0, one.output_tokens - 1);
    all.ttft.add(first_ms - one.sent_ms);
    if (one.output_tokens > 1) all.tpot.add(tpot_ms);
    all.requests += 1;
    if (first_ms - one.sent_ms <= most_ttft_ms && tpot_ms <= most_tpot_ms) all.met_requests += 1;
    latencies_ms += end_ms - one.sent_ms;
    slope.add(end_ms);
  }};
  for (const simulator::Feed& feed : load.feeds) {
    finished = 0;
    all.time_ms += simulate_ms(pools, behind(front_end, feed), observer, all.tallies);
  }
  using enum Load::Kind;
  // A closed loop follows Little's law.
  const double requests_per_ms =
      load.kind == finite       ? all.requests / all.time_ms
      : load.kind == saturating ? 1 / slope.ms_per_request()
      : load.kind == closed_loop
          ? static_cast<double>(load.feeds.front().clients.value()) * all.requests / latencies_ms
          : 0;
  all.requests_per_s = 1e3 * requests_per_ms / static_cast<double>(pools.back().replicas);
  return all;
}

std::vector<ServingMoment> timeline_of(std::span<const simulator::Pool> pools, const Load& load,
                                       const Overheads* front_end) {
  constexpr std::size_t kSpans = 240;
  const simulator::Feed feed = behind(front_end, load.feeds.front());
  std::vector<simulator::Tally> tallies(pools.size());
  simulator::Observer observer{[](const simulator::Sequence&, double) {}};
  const double span_s = 1e-3 * simulate_ms(pools, feed, observer, tallies) / kSpans;
  const auto replicas = static_cast<double>(pools.back().replicas);
  std::vector<ServingMoment> spans;
  ServingMoment last;
  observer.on_step = [&](const ServingMoment& now) {
    // A span begins as the last one ended.
    while (spans.size() < kSpans && static_cast<double>(spans.size()) * span_s <= now.time_s) {
      last.time_s = static_cast<double>(spans.size()) * span_s;
      spans.push_back(last);
    }
    last = {0, now.waiting / replicas, now.running / replicas,
            now.running > 0 ? now.cache_share : 0};
    for (const auto part :
         {&ServingMoment::waiting, &ServingMoment::running, &ServingMoment::cache_share})
      spans.back().*part = std::max(spans.back().*part, last.*part);
  };
  simulate_ms(pools, feed, observer, tallies);
  return spans;
}

}  // namespace gemmcast
