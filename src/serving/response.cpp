#include "response.hpp"

#include <numeric>

namespace gemmcast {
namespace {

std::array<double, 3> times_of(const ServingPrediction& p) {
  return {p.ttft.mean_ms, p.tpot.mean_ms, 1 / p.output_tokens_per_s};
}

Latency scaled(const Latency& latency, double ratio) {
  return {ratio * latency.mean_ms, ratio * latency.p50_ms, ratio * latency.p99_ms};
}

}  // namespace

Response::Response(Server& server) : m_input_tokens(server.serving().input_tokens) {
  // Large enough to stand above the noise of a replay, and away from overload.
  constexpr double kNudge = 0.8;
  const Load load = server.load();
  Server::Settled settled = server.settle(load);
  m_steps = std::move(settled.steps);
  m_base = server.latencies_of(settled.replay, load);
  m_base.start = server.start();
  m_activation_cost = server.pool().overheads().activation_cost;
  m_base_ms = parts_ms(server.pool().overheads()).first;
  const std::array<double, 3> base = times_of(m_base);
  for (std::size_t part = 0;
       const auto pace : {&simulator::Pace::decode, &simulator::Pace::prompt}) {
    std::vector<simulator::Pace> paces = settled.paces;
    for (simulator::Pace& each : paces) each.*pace *= kNudge;
    const std::array<double, 3> nudged =
        times_of(server.latencies_of(server.replay_at(load, paces), load));
    for (std::size_t figure = 0; figure < base.size(); ++figure)
      m_elasticities.at(figure).at(part) =
          std::max(0.0, 1 - nudged.at(figure) / base.at(figure)) / (1 - kNudge);
    ++part;
  }
  if (server.front_end() != nullptr) m_elasticities[0][2] = m_base_ms[2] / base[0];
}

std::pair<Response::Parts, std::optional<GpuPower>> Response::parts_ms(const Overheads& c) const {
  const TypicalSteps::Timed timed = m_steps.back().at(c);
  return {{timed.decode.total_ms(),
           m_steps.size() > 1 ? m_steps.front().at(c).prompt_ms : timed.prompt_ms,
           c.request_ms + 1e-3 * c.token_us * m_input_tokens +
               (m_steps.size() > 1 ? c.handover_ms : 0)},
          timed.gpu_power};
}

ServingPrediction Response::at(const Overheads& overheads) const {
  const auto [now_ms, gpu_power] = parts_ms(overheads);
  // A figure is a sum of the parts, to a power: above 1 where slower steps make larger batches.
  const auto ratio_of = [&, &parts = now_ms](const Parts& elasticities) {
    const double power = std::accumulate(elasticities.begin(), elasticities.end(), 0.0);
    double sum = 0;
    for (std::size_t part = 0; part < parts.size(); ++part)
      sum += elasticities.at(part) * parts.at(part) / m_base_ms.at(part);
    return power > 0 ? std::pow(sum / power, power) : 1;
  };
  const Start& start = m_base.start;
  const double lost_bytes = (overheads.activation_cost / m_activation_cost - 1) *
                            (start.memory.activations_bytes + start.memory.reserve_bytes);
  return {
      .start = {.cache_tokens = start.cache_tokens *
                                std::max(0.01, 1 - lost_bytes / std::max(1.0, start.cache_bytes))},
      .ttft = scaled(m_base.ttft, ratio_of(m_elasticities[0])),
      .tpot = scaled(m_base.tpot, ratio_of(m_elasticities[1])),
      .output_tokens_per_s = m_base.output_tokens_per_s / ratio_of(m_elasticities[2]),
      .gpu_power = gpu_power};
}

}  // namespace gemmcast
