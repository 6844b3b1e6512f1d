#include "schedule.hpp"

#include <algorithm>

#include "program/placement.hpp"

namespace gemmcast {
namespace {

double accepted_tokens(const Serving& serving) {
  return (1 - std::pow(serving.acceptance_share, real(serving.draft_tokens.value_or(0) + 1))) /
         (1 - serving.acceptance_share);
}

}  // namespace

Schedule::Schedule(Costs& costs, const workload::Workload& workload, const Serving& serving,
                   const Admission& admission)
    : m_serving(serving),
      m_admission(admission),
      m_layers(std::max(1.0, real(workload.layers))),
      m_microbatches(std::clamp(admission.batch, 1.0,
                                real(serving.layout.attention_data * serving.layout.pipeline))) {
  const Serving& s = serving;
  const auto in_decode = [&](double sequences) {
    return Sequences{std::round(std::max(1.0, sequences)), real(s.draft_tokens.value_or(0) + 1),
                     mean_context(s)};
  };
  const double sequences = std::max(1.0, admission.batch / m_microbatches);
  m_decode = costs.program_of(workload, s, {Phase::decode, {in_decode(sequences)}});
  if (s.rate_per_s) {
    // Arrivals at random are a Poisson count.
    const double batch =
        std::min(admission.batch + 2.33 * std::sqrt(admission.batch), admission.most_batch);
    m_busiest = costs.program_of(workload, s, {Phase::decode, {in_decode(batch / m_microbatches)}});
  }

  const double fresh = std::max(1.0, s.input_tokens * (1 - s.prefix_hit_share));
  const double arriving = s.batching == Batching::fixed ? sequences : sequences / s.output_tokens;
  const double prompts =
      std::max(1.0, std::floor(std::min(arriving, admission.chunk_tokens / fresh)));
  m_own_steps = std::max(1.0, std::ceil(fresh / admission.chunk_tokens));
  m_prompt_steps = sequences * m_own_steps / prompts;
  const double tokens = fresh / m_own_steps;
  Step mixed{Phase::prefill, {{prompts, tokens, s.input_tokens - (fresh - tokens) / 2}}};
  if (s.batching != Batching::fixed && !s.is_disaggregated && sequences >= prompts + 1)
    mixed.sequences.push_back(in_decode(sequences - prompts));
  m_prompt = costs.program_of(workload, s, mixed);
  if (s.is_disaggregated) {
    m_handover_ms =
        costs.collective_ms({ops::collective::Kind::send_recv,
                             cache_bytes(workload, s, s.input_tokens), 2, s.layout.replica_gpus()},
                            s.cluster);
  }
}

Standing Schedule::standing() const {
  Standing standing = standing_of(m_decode, m_serving);
  // A token waits for every stage.
  standing.least_ms = m_decode.least_ms / accepted_tokens(m_serving);
  return standing;
}

/// Jobs that share a GPU wait for one another.
PassCost Schedule::shared(PassCost pass) const {
  pass.time.idle_ms = std::max(0.0, m_decode.jobs * pass.saturated_ms - pass.time.total_ms());
  return pass;
}

PassCost Schedule::decoding(PassCost pass) const {
  StepTime& time = pass.time;
  // Each drafted token takes one more layer, and the head.
  const double drafts_ms = real(m_serving.draft_tokens.value_or(0)) *
                           ((time.total_ms() - time.host_ms) / m_layers + pass.head_ms);
  pass.activity = pass.activity.scaled(1 + drafts_ms / time.total_ms());
  time.other_ms += drafts_ms;
  return shared(pass);
}

/// The time in which each sequence of the batch is served once.
struct Schedule::Cycle {
  PassCost decode, prompt;
  double decode_steps, prompt_steps;

  [[nodiscard]] double sum_of(const auto& figure) const {
    return prompt_steps * figure(prompt) + decode_steps * figure(decode);
  }
  [[nodiscard]] double total_ms() const {
    return sum_of([](const PassCost& pass) { return pass.time.total_ms(); });
  }
};

Schedule::Cycle Schedule::cycle_of(const Passes& passes, const Overheads& c,
                                   const power::Slowdown& slowdown) const {
  const double steps = (m_serving.output_tokens - 1) / accepted_tokens(m_serving);
  Cycle cycle{decoding(passes[0].at(slowdown)), shared(passes[1].at(slowdown)), steps,
              m_prompt_steps};
  if (m_serving.is_disaggregated) cycle.prompt_steps = 0;
  if (m_serving.batching == Batching::fixed || m_serving.is_disaggregated) return cycle;
  cycle.prompt_steps *= std::pow(m_microbatches, c.lockstep_exponent);
  cycle.decode_steps = std::max(0.0, steps - c.mixing_share * (cycle.prompt_steps - m_own_steps));
  return cycle;
}

power::Activity Schedule::activity_of(const Cycle& cycle) const {
  const ParallelLayout& layout = m_serving.layout;
  const power::Activity all{
      std::max(cycle.total_ms(), 1e-9),
      cycle.sum_of([](const PassCost& pass) { return pass.activity.filled_ms; }),
      cycle.sum_of([](const PassCost& pass) { return pass.activity.bytes; }),
      cycle.sum_of([](const PassCost& pass) { return pass.activity.math_mj; }),
      std::min(1.0, m_admission.batch)};
  return all.scaled(m_decode.jobs * m_microbatches / real(layout.attention_data * layout.pipeline));
}

ServingPrediction Schedule::predict(const Overheads& c) const {
  // Prefill's own GPUs are sized to be this busy.
  constexpr double kPrefillLoad = 0.7;
  const Serving& s = m_serving;
  const Passes passes{Pass(m_decode, c), Pass(m_prompt, c)};
  const Powered board = powered(m_decode, c, [&](const power::Slowdown& slowdown) {
    return activity_of(cycle_of(passes, c, slowdown));
  });
  const Cycle cycle = cycle_of(passes, c, board.slowdown);
  const double step_ms = cycle.decode.time.total_ms();
  const double prompt_ms = cycle.prompt.time.total_ms();
  const double own_ms = m_own_steps * prompt_ms;
  const double sequences = std::max(1.0, m_admission.batch / m_microbatches);
  const double later_tokens = std::max(1.0, s.output_tokens - 1);
  const double cycle_ms = cycle.total_ms() + (s.is_disaggregated ? own_ms : 0);
  const double least_tpot_ms = step_ms / accepted_tokens(s);
  ServingPrediction prediction{.concurrency = m_admission.concurrency,
                               .batch = m_admission.batch,
                               .gpu_power = board.gpu_power,
                               .step = cycle.decode.time,
                               .basis = m_decode.basis};
  prediction.prefill_share =
      std::max(0.0, 1 - least_tpot_ms * (s.output_tokens - 1) / std::max(cycle.total_ms(), 1e-9));

  // The wait for other prompts. At random they form an M/D/1 queue.
  const double others_ms = prediction.prefill_share * cycle.total_ms() / sequences;
  const double load =
      s.is_disaggregated
          ? kPrefillLoad
          : std::min(0.95, prediction.prefill_share * std::min(1.0, m_admission.batch));
  const double wait_ms =
      s.batching == Batching::fixed ? cycle.prompt_steps * prompt_ms - own_ms
      : s.rate_per_s || s.is_disaggregated
          ? own_ms * load / (2 * (1 - load))
          : c.queue_share * std::pow(sequences - 1, c.queue_exponent) * others_ms;
  const double most_tpot_ms = std::max(least_tpot_ms, prompt_ms / c.mixing_share);
  prediction.tpot_ms =
      std::clamp((cycle_ms - own_ms - wait_ms) / later_tokens, least_tpot_ms, most_tpot_ms);
  const double served_ms =
      std::max(own_ms + wait_ms, cycle_ms - prediction.tpot_ms * (s.output_tokens - 1));
  const double queued_ms = (m_admission.concurrency / m_admission.batch - 1) * cycle_ms /
                           (s.batching == Batching::continuous ? 1 : 2);
  // Only a server has a front end, and a step under way to wait for.
  const double outside_ms = s.batching != Batching::continuous
                                ? 0
                                : c.request_ms + c.token_us * 1e-3 * s.input_tokens +
                                      m_handover_ms + (m_admission.batch > 1 ? step_ms : 0);
  prediction.ttft_ms = outside_ms + served_ms + queued_ms;
  // Little's law. A full queue hides what happens outside the engine.
  const double turn_ms =
      served_ms + prediction.tpot_ms * (s.output_tokens - 1) + (queued_ms > 0 ? 0 : outside_ms);
  const double requests_per_ms = m_admission.batch / turn_ms;
  prediction.output_tokens_per_s = 1e3 * requests_per_ms * s.output_tokens;
  if (s.is_disaggregated)
    prediction.prefill_gpus = real(s.layout.tensor) * requests_per_ms * m_prompt_steps / sequences *
                              prompt_ms / kPrefillLoad;
  if (m_busiest) {
    // A wait, where there is one, is about exponential.
    prediction.ttft_p99_ms =
        prediction.ttft_ms +
        std::max(0.0,
                 wait_ms / std::max(load, 0.01) * std::log(std::max(1.0, 100 * load)) - wait_ms);
    const double growth = m_busiest->sampled_sequences / m_decode.sampled_sequences - 1;
    prediction.tpot_p99_ms =
        prediction.tpot_ms +
        std::max(0.0, decoding(Pass(*m_busiest, c).at(board.slowdown)).time.total_ms() - step_ms) +
        growth * (prediction.tpot_ms - least_tpot_ms);
  }
  if (board.gpu_power) {
    // Prompts keep a GPU at its limit.
    const double prefill_w = s.cluster.power_limit_w.value_or(s.device().tdp_w);
    prediction.joules_per_token = (real(s.layout.replica_gpus()) * board.gpu_power->mean_w +
                                   prediction.prefill_gpus * prefill_w) /
                                  (m_decode.jobs * prediction.output_tokens_per_s);
  }
  return prediction;
}

}  // namespace gemmcast
