#include "serving.hpp"

#include <algorithm>

#include "gemmcast/error.hpp"
#include "placement.hpp"
#include "timeline.hpp"

namespace gemmcast::system {
namespace {

using engines::kMostBatch;
using engines::serving_step;

Run checked_run(const workload::Workload& workload, const Serving& s) {
  if (!workload.generates)
    throw InputError(workload.name + " generates no tokens: use gemmcast network");
  check_sizes({{"tensor", real(s.tensor)},
               {"pipeline", real(s.pipeline)},
               {"attention_data", real(s.attention_data)},
               {"expert", real(s.expert)},
               {"a replica's GPUs", real(s.tensor) * real(s.pipeline) * real(s.attention_data)},
               {"input_tokens", s.input_tokens},
               {"output_tokens", s.output_tokens},
               {"concurrency", std::ceil(s.concurrency.value_or(1))},
               {"max_batch", real(s.max_batch.value_or(1))},
               {"chunk_tokens", real(s.chunk_tokens.value_or(1))},
               {"max_length", real(s.max_length.value_or(1))},
               {"draft_tokens", real(s.draft_tokens.value_or(1))}});
  for (const double share : {s.prefix_hit_share, s.acceptance_share}) {
    if (!(share >= 0 && share < 1))
      throw InputError("a hit rate or an acceptance rate must be from 0 to below 1");
  }
  if ((s.rate_per_s || s.is_disaggregated) && s.batching != Batching::continuous)
    throw InputError("a rate, and prefill on its own GPUs, need continuous batching");
  Run run = run_on(s.machine, usual_model_dtype(*s.machine.device), s.gpus(), s.tensor, s.pipeline);
  check_split(workload, run, serving_step(workload, s));
  return run;
}

double accepted_tokens(const Serving& serving) {
  return (1 - std::pow(serving.acceptance_share, real(serving.draft_tokens.value_or(0) + 1))) /
         (1 - serving.acceptance_share);
}

}  // namespace

std::string_view software_of(const Serving& serving) {
  return serving.engine ? to_string(*serving.engine) : "";
}

ServingPlan::ServingPlan(PlanCosts& costs, const workload::Workload& workload,
                         const Serving& serving)
    : m_serving(serving),
      m_run(checked_run(workload, serving)),
      m_layers(std::max(1.0, real(workload.layers))) {
  const Serving& s = serving;
  const engines::Footprint footprint(workload, m_serving, m_run);
  const Start& start = m_known.start = engines::start_of(workload, m_serving, footprint);
  const double chunk = real(start.chunk_tokens);
  const double groups = real(s.attention_data);
  const double context = s.input_tokens + s.generated_tokens.value_or(s.output_tokens / 2);
  const double longest = s.input_tokens + s.output_tokens;

  Memory& memory = m_known.memory = start.memory;
  m_known.fits = start.failure.empty();
  // Sequences that start together all reach their full length together.
  const double held_bytes =
      footprint.cache_bytes(s.batching == Batching::continuous ? context : longest);
  m_known.cache_sequences =
      m_known.fits ? groups * std::max(1.0, std::floor(start.cache_bytes / held_bytes)) : 0;

  // A plan that would not start is timed as if it had all the memory that it wants.
  const double most = m_known.fits  ? std::min(m_known.cache_sequences, real(start.max_batch))
                      : s.max_batch ? real(*s.max_batch)
                                    : HUGE_VAL;
  const double asked = m_known.concurrency =
      s.concurrency.value_or(s.batching == Batching::offline ? std::min(most, kMostBatch) : 1);
  const double batch = m_known.batch = s.batching == Batching::whole
                                           ? asked / std::max(1.0, std::ceil(asked / most))
                                           : std::min(asked, most);
  memory.cache_bytes =
      std::max(std::ceil(batch / groups) * held_bytes, footprint.cache_bytes(longest));

  m_lanes = std::clamp(batch, 1.0, groups * real(s.pipeline));
  const double sequences = std::max(1.0, batch / m_lanes);
  const double queries = real(s.draft_tokens.value_or(0) + 1);
  m_decode = cost_pass(costs, workload, {{std::round(sequences), queries, context}});
  // Arrivals at random are a Poisson count, and this is its 99th centile.
  const double crowd = std::min(batch + 2.33 * std::sqrt(batch), most) / m_lanes;
  m_crowded = s.rate_per_s ? cost_pass(costs, workload,
                                       {{std::round(std::max(1.0, crowd)), queries, context}})
                           : m_decode;

  const double fresh = std::max(1.0, s.input_tokens * (1 - s.prefix_hit_share));
  const double arriving = s.batching == Batching::whole ? sequences : sequences / s.output_tokens;
  const double prompts = std::max(1.0, std::floor(std::min(arriving, chunk / fresh)));
  m_own_steps = std::ceil(fresh / chunk);
  m_prompt_steps = sequences * m_own_steps / prompts;
  const double tokens = fresh / m_own_steps;
  std::vector<Sequences> mixed{{prompts, tokens, s.input_tokens - (fresh - tokens) / 2}};
  if (s.batching != Batching::whole && !s.is_disaggregated && sequences >= prompts + 1)
    mixed.push_back({std::round(sequences - prompts), queries, context});
  m_prompt = cost_pass(costs, workload, mixed);
  if (s.is_disaggregated)
    m_handover_ms =
        footprint.cache_bytes(s.input_tokens) / (0.9e6 * m_run.topology->link(0, s.gpus()).gb_s);
}

ServingPlan::Pass ServingPlan::cost_pass(PlanCosts& costs, const workload::Workload& workload,
                                         std::vector<Sequences> sequences) {
  const Step step = serving_step(workload, m_serving, std::move(sequences));
  Program program = lower(workload, m_run, step);
  m_rates = costs.apply(program, m_run, m_serving.engine);
  if (m_decode.sequences == 0) m_known.basis = program.basis;
  double weights_ms = 0, traffic_ms = 0;
  for (const Task& task : program.tasks) {
    if (task.kind == Task::Kind::gemm)
      weights_ms += task.count * task.gemm.b_bytes() / m_rates.bytes_per_ms;
    traffic_ms += task.count * task.bytes / m_rates.bytes_per_ms;
  }
  const double arithmetic_ms = program.operations / (program.peak_tflops * 1e9);
  return {cost_of(program, m_rates, plain_software().compiled),
          waited_exchange_ms(program, m_run.topology.get(), plain_software().server),
          step.samples(),
          std::max(arithmetic_ms, weights_ms),
          traffic_ms,
          arithmetic_ms};
}

StepTime ServingPlan::time_of(const Pass& pass, const EngineConstants& c, bool has_prompt) const {
  const double all = (has_prompt ? c.prefill_cost : 1) *
                     (m_run.device->architecture.sm_version == 0 ? c.port_cost : 1);
  const ByWork work = pass.cost.work_ms.times(
      {all * c.gemm_cost, all * c.attention_cost,
       all * c.experts_cost * (has_prompt ? c.prefill_experts_cost : 1), all * c.other_cost});
  StepTime time{.gemm_ms = work.gemm + std::max(0.0, pass.least_ms - work.total()),
                .attention_ms = work.attention,
                .experts_ms = work.experts,
                .other_ms = work.other,
                .communication_ms = c.exchange_cost * pass.exchange_ms};
  // Each drafted token takes one more layer, and the head.
  time.other_ms += has_prompt ? 0
                              : real(m_serving.draft_tokens.value_or(0)) *
                                    (time.total_ms() / m_layers + pass.cost.head_ms);
  // A step with a prompt is no graph, so the host dispatches its layers beside the GPU.
  const double device_ms = time.total_ms();
  const double dispatch_ms = has_prompt ? m_layers * c.layer_us * 1e-3 : 0;
  time.host_ms = std::sqrt(device_ms * device_ms + dispatch_ms * dispatch_ms) - device_ms +
                 1e-3 * (c.step_us + c.sequence_us * pass.sequences);
  return time;
}

/// The time in which each sequence of the batch is served once.
struct ServingPlan::Cycle {
  StepTime step;
  double prompt_ms, decode_steps, prompt_steps;

  [[nodiscard]] double total_ms() const {
    return prompt_steps * prompt_ms + decode_steps * step.total_ms();
  }
};

ServingPlan::Cycle ServingPlan::cycle_of(const EngineConstants& c) const {
  const double steps = (m_serving.output_tokens - 1) / accepted_tokens(m_serving);
  Cycle cycle{time_of(m_decode, c, false), time_of(m_prompt, c, true).total_ms(), steps,
              m_prompt_steps};
  if (m_serving.is_disaggregated) cycle.prompt_steps = 0;
  if (m_serving.batching == Batching::whole || m_serving.is_disaggregated) return cycle;
  cycle.prompt_steps *= std::pow(m_lanes, c.lockstep_exponent);
  cycle.decode_steps =
      std::max(0.0, steps - std::min(c.mixing_share, 1.0) * (cycle.prompt_steps - m_own_steps));
  return cycle;
}

void ServingPlan::add_power(const Cycle& cycle, const EngineConstants& c,
                            ServingPrediction& prediction) const {
  if (m_rates.limit_w == 0) return;
  const double busy_share =
      std::min(1.0, m_lanes / real(m_serving.attention_data * m_serving.pipeline));
  const double span_w = m_run.device->tdp_w - m_rates.idle_w;
  const auto energy_of = [&](const Pass& pass) {
    return c.power_gain * pass.cost.energy_mj +
           span_w * (c.traffic_share * pass.traffic_ms + c.arithmetic_share * pass.arithmetic_ms);
  };
  const double energy_mj =
      cycle.prompt_steps * energy_of(m_prompt) + cycle.decode_steps * energy_of(m_decode);
  const double working_w =
      busy_share * energy_mj / std::max(cycle.total_ms(), 1e-9) + c.awake_share * span_w;
  prediction.gpu_power_w =
      std::min(m_rates.limit_w, m_rates.idle_w + std::min(1.0, m_known.batch) * working_w);
  prediction.joules_per_token =
      (real(m_run.gpus) * *prediction.gpu_power_w + prediction.prefill_gpus * m_rates.limit_w) /
      prediction.output_tokens_per_s;
}

ServingPrediction ServingPlan::predict(const EngineConstants& c) const {
  // Prefill's own GPUs are sized to be this busy.
  constexpr double kPrefillLoad = 0.7;
  const Serving& s = m_serving;
  const Cycle cycle = cycle_of(c);
  const double step_ms = cycle.step.total_ms();
  const double own_ms = m_own_steps * cycle.prompt_ms;
  const double sequences = std::max(1.0, m_known.batch / m_lanes);
  const double later_tokens = std::max(1.0, s.output_tokens - 1);
  const double cycle_ms = cycle.total_ms() + (s.is_disaggregated ? own_ms : 0);
  const double least_tpot_ms = step_ms / accepted_tokens(s);
  ServingPrediction prediction = m_known;
  prediction.step = cycle.step;
  prediction.prefill_share =
      std::max(0.0, 1 - least_tpot_ms * (s.output_tokens - 1) / std::max(cycle.total_ms(), 1e-9));

  // The wait for other prompts. At random they queue as at one server with a fixed time.
  const double others_ms = prediction.prefill_share * cycle.total_ms() / sequences;
  const double load = s.is_disaggregated
                          ? kPrefillLoad
                          : std::min(0.95, prediction.prefill_share * std::min(1.0, m_known.batch));
  const double wait_ms =
      s.batching == Batching::whole ? cycle.prompt_steps * cycle.prompt_ms - own_ms
      : s.rate_per_s || s.is_disaggregated
          ? own_ms * load / (2 * (1 - load))
          : c.bunching_share * std::pow(sequences - 1, c.bunching_exponent) * others_ms;
  const double most_tpot_ms =
      std::max(least_tpot_ms, cycle.prompt_ms / std::min(c.mixing_share, 1.0));
  prediction.tpot_ms =
      std::clamp((cycle_ms - own_ms - wait_ms) / later_tokens, least_tpot_ms, most_tpot_ms);
  const double served_ms =
      std::max(own_ms + wait_ms, cycle_ms - prediction.tpot_ms * (s.output_tokens - 1));
  const double queued_ms = (m_known.concurrency / m_known.batch - 1) * cycle_ms /
                           (s.batching == Batching::continuous ? 1 : 2);
  // Only a server has a front end, and a step under way to wait for.
  const double outside_ms = s.batching != Batching::continuous
                                ? 0
                                : c.request_ms + c.token_us * 1e-3 * s.input_tokens +
                                      m_handover_ms + (m_known.batch > 1 ? step_ms : 0);
  prediction.ttft_ms = outside_ms + served_ms + queued_ms;
  // Little's law. A full queue hides what happens outside the engine.
  const double turn_ms =
      served_ms + prediction.tpot_ms * (s.output_tokens - 1) + (queued_ms > 0 ? 0 : outside_ms);
  const double requests_per_ms = m_known.batch / turn_ms;
  prediction.output_tokens_per_s = 1e3 * requests_per_ms * s.output_tokens;
  if (s.is_disaggregated)
    prediction.prefill_gpus = real(s.tensor) * requests_per_ms * m_prompt_steps / sequences *
                              cycle.prompt_ms / kPrefillLoad;
  if (s.rate_per_s) {
    // A wait, where there is one, is about exponential.
    prediction.ttft_p99_ms =
        prediction.ttft_ms +
        std::max(0.0,
                 wait_ms / std::max(load, 0.01) * std::log(std::max(1.0, 100 * load)) - wait_ms);
    const double crowding = (m_crowded.sequences - m_decode.sequences) / m_decode.sequences;
    prediction.tpot_p99_ms = prediction.tpot_ms +
                             std::max(0.0, time_of(m_crowded, c, false).total_ms() - step_ms) +
                             crowding * (prediction.tpot_ms - least_tpot_ms);
  }
  const bool is_unchecked = s.is_disaggregated || s.draft_tokens || s.prefix_hit_share > 0;
  const double error = c.log_error * (is_unchecked ? 1.4 : 1) *
                       (m_run.device->architecture.sm_version == 0 ? 1.5 : 1);
  prediction.tpot_interval_ms = {prediction.tpot_ms * std::exp(-error),
                                 prediction.tpot_ms * std::exp(error)};
  add_power(cycle, c, prediction);
  return prediction;
}

ServingPlan settled_plan(PlanCosts& costs, const workload::Workload& workload, Serving serving,
                         const EngineConstants& constants) {
  if (!serving.rate_per_s || serving.concurrency) return {costs, workload, serving};
  const double wanted = *serving.rate_per_s * serving.output_tokens;
  const auto at = [&](double concurrency) {
    serving.concurrency = concurrency;
    return ServingPlan(costs, workload, serving);
  };
  const ServingPrediction alone = at(1).predict(constants);
  if (alone.output_tokens_per_s >= wanted) return at(wanted / alone.output_tokens_per_s);
  double low = 1;
  double high = at(kMostBatch).predict(constants).batch;
  for (int halving = 0; halving < 10; ++halving) {
    const double middle = std::sqrt(low * high);
    (at(middle).predict(constants).output_tokens_per_s < wanted ? low : high) = middle;
  }
  return at(high);
}

ServingPrediction predict_serving(PlanCosts& costs, const workload::Workload& workload,
                                  const Serving& serving, const EngineConstants& constants) {
  ServingPrediction prediction =
      settled_plan(costs, workload, serving, constants).predict(constants);
  if (!serving.rate_per_s || serving.concurrency) return prediction;
  const double wanted = *serving.rate_per_s * serving.output_tokens;
  prediction.is_overloaded = prediction.output_tokens_per_s < 0.999 * wanted;
  prediction.output_tokens_per_s = std::min(prediction.output_tokens_per_s, wanted);
  return prediction;
}

}  // namespace gemmcast::system
