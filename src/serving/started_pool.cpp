#include "started_pool.hpp"

#include <algorithm>

#include "load.hpp"

namespace gemmcast {
namespace {

Serving checked(const workload::Workload& workload, Serving serving) {
  check_job(workload, serving);
  return serving;
}

}  // namespace

StartedPool::StartedPool(Costs& costs, const workload::Workload& workload, Serving serving,
                         simulator::Role role, Room room)
    : m_costs(costs),
      m_serving(checked(workload, std::move(serving))),
      m_role(role),
      m_parts(workload),
      m_footprint(workload, m_serving),
      m_overheads(costs
                      .calibration({software_of(workload, m_serving, Phase::decode),
                                    m_serving.cluster.device})
                      .overheads()),
      m_sequence_bytes([this](double tokens) { return m_footprint.cache_bytes(tokens); }),
      m_request_tokens(std::max(lengths_of(m_serving).context_tokens,
                                m_serving.input_tokens + m_serving.output_tokens)) {
  const Serving& s = m_serving;
  // Eager PyTorch runs all its prompts in one pass.
  if (s.stack == Stack::eager) return;
  m_start = engines::start_of(workload, s, m_footprint, m_overheads.activation_cost);
  const auto [engine, replica] = engines::replica_of(workload, s, m_footprint);
  m_scheduling = engine.scheduling(replica.version);
  m_chunk_tokens = real(m_start.chunk_tokens);
  if (room == Room::unlimited) return;
  m_max_batch = real(m_start.max_batch);
  if (!m_start.failure.empty()) {
    if (!s.max_batch) m_max_batch = std::max(m_max_batch, s.concurrency.value_or(0));
    return;
  }
  m_cache_bytes = m_start.cache_bytes;
}

double StartedPool::sequences_of(double tokens) const {
  if (m_cache_bytes == HUGE_VAL) return 0;
  return real(m_serving.layout.attention_data) *
         std::max(1.0, std::floor(m_cache_bytes / m_footprint.cache_bytes(tokens)));
}

double StartedPool::most_batch_of(double tokens) const {
  return m_cache_bytes == HUGE_VAL ? m_max_batch : std::min(sequences_of(tokens), m_max_batch);
}

simulator::StepTimes& StartedPool::step_times(const simulator::Pace& pace) {
  if (!m_times || m_times->pace() != pace)
    m_times.emplace(m_costs, m_parts, m_serving, passes(), m_overheads, pace);
  return *m_times;
}

simulator::Pool StartedPool::simulated(std::size_t replicas, const simulator::Pace& pace) {
  const Serving& s = m_serving;
  return {.times = step_times(pace),
          .sequence_bytes = m_sequence_bytes,
          .scheduling = m_scheduling,
          .role = m_role,
          .replicas = replicas,
          .groups = static_cast<std::size_t>(s.layout.attention_data),
          .is_static = s.batching == Batching::fixed,
          .max_batch = std::ceil(m_max_batch / real(s.layout.attention_data)),
          .step_tokens = m_chunk_tokens * passes().microbatches,
          .cache_bytes = m_cache_bytes,
          .queries = real(s.draft_tokens.value_or(0) + 1),
          .tokens_per_step = simulator::tokens_per_step(s),
          .prefix_hit_share = s.prefix_hit_share,
          .block_tokens = s.traffic ? static_cast<double>(s.traffic->block_tokens()) : 0};
}

}  // namespace gemmcast
