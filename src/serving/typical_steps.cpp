#include "typical_steps.hpp"

#include <algorithm>

namespace gemmcast {
namespace {

/// Jobs that share a GPU wait for one another.
double sharing_cost(const PassCost& pass, double jobs) {
  return std::max(1.0, jobs * pass.saturated_ms / pass.time.total_ms());
}

/// Of one microbatch in such steps. Where none decodes, it is one request.
Sequences decoding_of(const simulator::Tally::Steps& steps, const Serving& s, double microbatches) {
  const double queries = real(s.draft_tokens.value_or(0) + 1);
  if (steps.batch.decoding == 0) return {1, queries, s.input_tokens + queries};
  const double count =
      steps.batch.decoding / steps.count / real(s.layout.attention_data) / microbatches;
  return {std::max(1.0, std::round(count)), queries,
          std::round(steps.batch.keys / steps.batch.decoding) + queries};
}

}  // namespace

TypicalSteps::TypicalSteps(Costs& costs, const workload::Workload& workload, const Serving& s,
                           const Run& run)
    : m_duty(std::min(1.0, run.tally.busy_ms() / run.replica_ms)) {
  const auto& [decode, prompt] = std::tie(run.tally.decode, run.tally.prompt);
  const double groups = real(s.layout.attention_data), microbatches = run.passes.microbatches;
  const auto kind_of = [&](const Step& step, double time_ms, double passes) {
    Kind kind{costs.program_of(workload, s, step), 0, passes / real(s.layout.pipeline)};
    kind.spans = time_ms / Pass(kind.program, run.overheads).at(run.pace.slowdown).time.total_ms();
    return kind;
  };
  m_decode = kind_of(
      {Phase::decode, {decoding_of(decode.count > 0 ? decode : prompt, s, microbatches)}},
      decode.time_ms / run.pace.decode,
      std::clamp(decode.batch.decoding / groups, decode.count, microbatches * decode.count));

  // One group's step, in as many passes as it takes.
  const double steps = std::max(1.0, prompt.count) * groups;
  const double chunks = prompt.batch.chunks / steps;
  const double tokens = std::max(1.0, std::round(prompt.batch.chunk_tokens / steps));
  const double pieces = std::max({1.0, std::ceil(tokens / run.passes.chunk_tokens),
                                  std::floor(std::min(microbatches, chunks))});
  const double count = std::max(1.0, std::round(chunks / pieces));
  const double queries = std::ceil(tokens / pieces / count);
  const double fresh =
      s.input_tokens * (1 - run.tally.hit_tokens / std::max(1.0, run.tally.input_tokens));
  Step mixed{
      Phase::prefill,
      {{count, queries, std::max(queries, std::round(s.input_tokens - (fresh - queries) / 2))}}};
  if (prompt.batch.decoding > 0) mixed.sequences.push_back(decoding_of(prompt, s, microbatches));
  m_prompt = kind_of(mixed, prompt.time_ms / run.pace.prompt, prompt.count * pieces);

  m_standing = standing_of(m_decode.program, s);
  // A token waits for every stage.
  m_standing.least_ms = m_decode.program.least_ms / simulator::tokens_per_step(s);
}

TypicalSteps::Timed TypicalSteps::at(const Overheads& c) const {
  const Pass decode(m_decode.program, c), prompt(m_prompt.program, c);
  const double jobs = m_decode.program.jobs;
  const Powered board = powered(m_decode.program, c, [&](const power::Slowdown& slowdown) {
    power::Activity all{.duty = m_duty};
    for (const auto& [kind, pass] :
         {std::pair{&m_decode, decode.at(slowdown)}, {&m_prompt, prompt.at(slowdown)}}) {
      const power::Activity own = pass.activity.scaled(jobs * kind->passes);
      all.span_ms += kind->spans * pass.time.total_ms() * sharing_cost(pass, jobs);
      all.filled_ms += own.filled_ms;
      all.bytes += own.bytes;
      all.math_mj += own.math_mj;
    }
    return all;
  });
  const PassCost decoding = decode.at(board.slowdown), prompting = prompt.at(board.slowdown);
  Timed timed{{board.slowdown, sharing_cost(decoding, jobs), sharing_cost(prompting, jobs)},
              decoding.time,
              prompting.time.total_ms() * sharing_cost(prompting, jobs),
              board.gpu_power};
  timed.decode.idle_ms = (timed.pace.decode - 1) * decoding.time.total_ms();
  return timed;
}

}  // namespace gemmcast
