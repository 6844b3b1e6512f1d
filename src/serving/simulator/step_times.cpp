#include "step_times.hpp"

#include <algorithm>

#include "program/placement.hpp"

namespace gemmcast::simulator {
namespace {

workload::Workload without_operations(workload::Workload workload) {
  workload.operations.clear();
  return workload;
}

Host host_of(const StepParts& parts, const Serving& serving) {
  Host host{software_of(parts.rest, serving, Phase::decode).kind};
  for (const workload::Workload* part :
       {&parts.attention, &parts.experts, &parts.head, &parts.rest})
    host.kernels += lower(*part, serving, {Phase::decode, {Sequences{}}}).kernels();
  return host;
}

}  // namespace

StepParts::StepParts(const workload::Workload& whole)
    : attention(without_operations(whole)), experts(attention), head(attention), rest(attention) {
  for (const workload::Operation& operation : whole.operations) {
    (std::holds_alternative<workload::Attention>(operation.form) ? attention
     : operation.part == workload::Part::experts                 ? experts
     : operation.part == workload::Part::head                    ? head
                                                                 : rest)
        .operations.push_back(operation);
  }
}

StepTimes::StepTimes(Costs& costs, const StepParts& parts, const Serving& serving,
                     const Passes& passes, const Overheads& overheads, const Pace& pace)
    : m_costs(costs),
      m_parts(parts),
      m_serving(serving),
      m_overheads(overheads),
      m_pace(pace),
      m_chunk_tokens(passes.chunk_tokens),
      m_microbatches(passes.microbatches),
      m_largest_share(stage_shares(parts.rest, serving.layout).first),
      m_host(host_of(parts, serving)),
      m_tokens_ms([this](double tokens) {
        return device_ms(m_parts.rest, {1, tokens});
      }),
      m_head_ms([this](double count) { return device_ms(m_parts.head, {count}); }),
      m_states_ms([this](double count) {
        return std::max(0.0, device_ms(m_parts.rest, {count, 1 / count}) - m_tokens_ms.at(1));
      }),
      m_experts_ms([this](double tokens) {
        return device_ms(m_parts.experts, {1, tokens / real(m_serving.layout.attention_data)});
      }),
      m_decode_ms([this](double count, double keys) {
        return device_ms(m_parts.attention, {count, m_drafts + 1, keys + m_drafts});
      }),
      m_chunk_ms([this](double tokens, double after) {
        return device_ms(m_parts.attention, {1, tokens, tokens + after - 1});
      }),
      m_handover_ms([this](double tokens) { return cache_transfer_ms(tokens); }) {}

double StepTimes::device_ms(const workload::Workload& part, const Sequences& alike) const {
  if (part.operations.empty()) return 0;
  Program program = lower(part, m_serving, {Phase::decode, {alike}});
  // Only the rest sends its result from stage to stage.
  if (&part != &m_parts.rest && m_serving.layout.pipeline > 1) program.blocking.pop_back();
  m_costs.apply(program, m_serving);
  const StepTime time = Pass(program, m_overheads).at(m_pace.slowdown).time;
  return time.total_ms() - time.host_ms;
}

double StepTimes::cache_transfer_ms(double tokens) const {
  // Each GPU sends its own part, to one that lies past the replica.
  return m_costs.collective_ms(
      {ops::collective::Kind::send_recv, cache_bytes(m_parts.attention, m_serving, tokens), 2,
       m_serving.layout.replica_gpus()},
      m_serving.cluster);
}

void StepTimes::add_chunk(Batch& batch, double tokens, double past) {
  // One kernel takes all of a step's chunks, so it is launched once.
  const double own_ms = m_chunk_ms.at(tokens, past + 1);
  batch.chunks_attention_ms +=
      batch.chunks == 0 ? own_ms : std::max(0.0, own_ms - m_chunk_ms.at(1, 1));
  batch.chunks += 1;
  batch.chunk_tokens += tokens;
}

/// Each drafted token takes a pass of its own through one layer and the head.
double StepTimes::drafts_ms(double sequences, double mean_keys, double all_sequences) {
  const double layers = std::max(1.0, real(m_parts.rest.layers));
  const double layers_ms = m_tokens_ms.at(sequences) + m_decode_ms.at(sequences, mean_keys) +
                           m_experts_ms.at(all_sequences);
  return m_drafts *
         (layers_ms / layers + m_head_ms.at(sequences) +
          1e-3 * (m_overheads.step_us + m_overheads.dispatch_us * m_host.kernels / layers));
}

double StepTimes::step_ms(std::span<const Batch> groups) {
  const Batch& fullest = *std::ranges::max_element(groups, {}, &Batch::keys);
  // A pipeline has a microbatch on each stage, and the step is their way through all stages.
  double slowest_ms = 0, all_tokens = 0, most_sampled = 0, passes = 0, busy_stages = 1;
  for (const Batch& batch : groups) {
    const double decoding = std::ceil(batch.decoding / m_microbatches);
    double tokens = decoding * (m_drafts + 1), sampled = tokens;
    // Of the groups that only decode, the one with most keys is the slowest.
    if (batch.chunks == 0 && &batch != &fullest) {
      all_tokens += tokens;
      continue;
    }
    double own_ms = decoding > 0 ? m_decode_ms.at(decoding, batch.keys / batch.decoding) : 0;
    if (batch.chunks > 0) {
      const double pieces = std::max(std::ceil(batch.chunk_tokens / m_chunk_tokens),
                                     std::min(m_microbatches, batch.chunks));
      tokens += batch.chunk_tokens / pieces;
      sampled += batch.chunks / pieces;
      own_ms += batch.chunks_attention_ms / pieces;
      passes = std::max(passes, pieces);
    }
    slowest_ms = std::max(slowest_ms, own_ms + m_tokens_ms.at(tokens) + m_head_ms.at(sampled) +
                                          m_states_ms.at(decoding + batch.chunks));
    all_tokens += tokens;
    most_sampled = std::max(most_sampled, sampled);
    busy_stages = std::max({busy_stages, batch.decoding, passes});
  }
  double pass_ms = slowest_ms + m_experts_ms.at(all_tokens);
  pass_ms += m_host.wait_ms(passes > 0 ? Phase::prefill : Phase::decode, most_sampled, pass_ms,
                            m_overheads);
  if (m_drafts > 0 && fullest.decoding > 0) {
    const double decoding = std::ceil(fullest.decoding / m_microbatches);
    pass_ms += drafts_ms(decoding, fullest.keys / fullest.decoding,
                         decoding * static_cast<double>(groups.size()));
  }
  // With all stages busy, the one with most layers sets the pace.
  const double uneven = std::max(1.0, std::min(busy_stages, m_microbatches) * m_largest_share);
  return pass_ms * uneven *
         (passes > 0 ? std::ceil(passes / m_microbatches) * m_pace.prompt : m_pace.decode);
}

double tokens_per_step(const Serving& serving) {
  return (1 - std::pow(serving.acceptance_share, real(serving.draft_tokens.value_or(0) + 1))) /
         (1 - serving.acceptance_share);
}

}  // namespace gemmcast::simulator
