#include "bound.hpp"

#include <algorithm>

#include "load.hpp"

namespace gemmcast {
namespace {

using simulator::Role;

double fresh_tokens_of(const Serving& s) {
  const double hit_share = s.traffic && s.traffic->block_tokens() > 0
                               ? s.traffic->facts().repeated_share
                               : s.prefix_hit_share;
  return std::max(1.0, s.input_tokens * (1 - hit_share));
}

/// A 99th percentile is taken to be no less than the mean.
double most_ms(std::optional<double> mean_ms, std::optional<double> p99_ms) {
  return std::min(mean_ms.value_or(HUGE_VAL), p99_ms.value_or(HUGE_VAL));
}

}  // namespace

WorkBound::WorkBound(StartedPool& pool)
    : m_pool(pool),
      m_context_tokens(lengths_of(m_serving).context_tokens),
      m_fresh_tokens(pool.role() == Role::decode ? 0 : fresh_tokens_of(m_serving)),
      m_steps(pool.role() == Role::prefill
                  ? 0
                  : (m_serving.output_tokens - 1) / simulator::tokens_per_step(m_serving) +
                        (pool.role() == Role::decode ? 1 : 0)) {}

double WorkBound::step_ms(double batch, double prompt_tokens) {
  simulator::StepTimes& times = m_pool.step_times();
  const double used = prompt_tokens > 0 ? m_groups : std::clamp(std::floor(batch), 1.0, m_groups);
  simulator::Batch own{batch / used, batch / used * m_context_tokens};
  if (prompt_tokens > 0) {
    // A part of the mean prompt, at its middle.
    const double tokens = std::min(prompt_tokens, m_fresh_tokens);
    times.add_chunk(own, tokens, m_serving.input_tokens - (m_fresh_tokens + tokens) / 2);
    for (double* figure : {&own.chunks, &own.chunk_tokens, &own.chunks_attention_ms})
      *figure *= prompt_tokens / tokens;
  }
  return times.step_ms(std::vector(static_cast<std::size_t>(used), own));
}

WorkBound::Point WorkBound::at(double batch) {
  const double tokens_per_step = simulator::tokens_per_step(m_serving);
  const double decode_ms = step_ms(batch, 0);
  // The time for each request, where prompts fill steps of their own or ride along in some.
  double request_ms = m_steps * decode_ms / batch;
  if (m_fresh_tokens > 0) {
    const double full_tokens = m_pool.passes().chunk_tokens * m_pool.passes().microbatches;
    double prompt_ms = step_ms(0, full_tokens) * m_fresh_tokens / full_tokens / m_groups;
    if (m_steps > 0) {
      const double even_tokens = batch / m_groups * m_fresh_tokens / m_steps;
      for (const double tokens : {std::clamp(even_tokens, 1.0, full_tokens), full_tokens}) {
        if (tokens < even_tokens) continue;
        prompt_ms = std::min(prompt_ms, std::max(0.0, step_ms(batch, tokens) - decode_ms) *
                                            m_fresh_tokens / tokens / m_groups);
      }
    }
    request_ms += prompt_ms;
  }
  return {1e3 / request_ms, decode_ms / tokens_per_step,
          std::max(decode_ms, m_steps >= 1 ? request_ms * batch / m_steps : 0) / tokens_per_step};
}

double WorkBound::least_ttft_ms() {
  if (m_fresh_tokens == 0) return 0;
  simulator::StepTimes& times = m_pool.step_times();
  simulator::Batch own;
  times.add_chunk(own, m_fresh_tokens, m_serving.input_tokens - m_fresh_tokens);
  return times.step_ms({&own, 1});
}

double WorkBound::most_batch(const Targets& targets, double most) {
  // Short answers count as much as long ones in a mean TPOT, and have shorter contexts.
  constexpr double kMargin = 1.1;
  const double most_tpot_ms = kMargin * most_ms(targets.tpot_ms, targets.tpot_p99_ms);
  // Of the other requests' prompts, the least share that falls among a request's decoding steps. A
  // batch that starts together, or that has not drifted apart, can escape them all.
  const Serving& s = m_serving;
  const bool is_staggered = s.batching == Batching::continuous && (s.traffic || !s.requests) &&
                            (s.rate_per_s || s.output_tokens >= 64);
  const auto holds = [&](double batch) {
    if (m_steps == 0) return true;
    const Point point = at(batch);
    return std::lerp(point.least_tpot_ms, point.even_tpot_ms,
                     is_staggered ? 0.8 * (1 - 1 / batch) : 0) <= most_tpot_ms;
  };
  if (!holds(1) || least_ttft_ms() > kMargin * most_ms(targets.ttft_ms, targets.ttft_p99_ms))
    return 0;
  if (holds(most)) return most;
  double low = 1;
  for (int halving = 0; halving < 8; ++halving) {
    const double middle = std::sqrt(low * most);
    (holds(middle) ? low : most) = middle;
  }
  return std::ceil(most);
}

double WorkBound::most_rate_per_s(const Targets& targets) {
  // Staggered requests hold only their mean context, and hold a shared prefix once.
  const double held_tokens =
      m_context_tokens -
      (m_serving.traffic && m_fresh_tokens > 0 ? m_serving.input_tokens - m_fresh_tokens : 0);
  const double batch = most_batch(targets, m_pool.most_batch_of(held_tokens));
  return batch > 0 ? at(batch).rate_per_s : 0;
}

}  // namespace gemmcast
