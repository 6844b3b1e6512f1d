#include "training.hpp"

#include <fmt/format.h>

#include "gemmcast/error.hpp"
#include "placement.hpp"
#include "timeline.hpp"

namespace gemmcast::system {
namespace {

constexpr FrameworkConstants kNominal;

void check_layout(const workload::Workload& workload, const Training& t) {
  if (!workload.sequence)
    throw InputError(workload.name + " takes no tokens: use gemmcast network --mode train");
  check_sizes({{"gpus", real(t.gpus)},
               {"tensor", real(t.tensor)},
               {"pipeline", real(t.pipeline)},
               {"context", real(t.context)},
               {"expert", real(t.expert)},
               {"virtual_stages", real(t.virtual_stages)},
               {"sequence", real(t.sequence)},
               {"micro_batch", real(t.micro_batch)},
               {"global_batch", real(t.global_batch)},
               {"lora_rank", real(t.lora_rank.value_or(1))}});
  if (std::fmod(real(t.gpus), real(t.tensor) * real(t.pipeline) * real(t.context)) != 0) {
    throw InputError(fmt::format(
        "{} GPUs do not divide into groups of {} (tensor) by {} (pipeline) by {} (context)", t.gpus,
        t.tensor, t.pipeline, t.context));
  }
  if (t.global_batch % (t.replicas() * t.micro_batch) != 0) {
    throw InputError(
        fmt::format("a global batch of {} does not divide among {} copies in micro-batches of {}",
                    t.global_batch, t.replicas(), t.micro_batch));
  }
  if (t.context > t.sequence) throw InputError("context cannot be more than the sequence's tokens");
}

}  // namespace

TrainingPlan::TrainingPlan(PlanCosts& costs, const workload::Workload& workload, Training training)
    : m_training(std::move(training)) {
  const Training& t = m_training;
  check_layout(workload, t);
  Run run = run_on(t.machine, t.dtype, t.gpus, t.tensor, t.pipeline);
  run.mode = Mode::train;
  const Step step{.phase = Phase::training,
                  .sequences = {{real(t.micro_batch), real(t.sequence), real(t.sequence)}},
                  .microbatches = real(t.global_batch / (t.replicas() * t.micro_batch)),
                  .expert = t.expert,
                  .context = t.context,
                  .virtual_stages = t.pipeline > 1 ? t.virtual_stages : 1,
                  .is_sequence_parallel = t.is_sequence_parallel,
                  .sharding = t.sharding,
                  .recompute = t.recompute,
                  .lora_rank = t.lora_rank.value_or(0),
                  .gradient_bytes = kNominal.gradient_bytes,
                  .logit_bytes = kNominal.logit_bytes};
  check_split(workload, run, step);
  m_program = lower(workload, run, step);
  m_rates = costs.apply(m_program, run);
}

TrainingPrediction TrainingPlan::predict(const FrameworkConstants& c) const {
  constexpr double kMemoryError = 0.1;
  const Training& t = m_training;
  StackConstants stack = plain_software().compiled;
  stack.dispatch_us = c.dispatch_us;
  ServerConstants server = plain_software().server;
  server.straggler_share = c.straggler_share;
  const Timeline timeline =
      timeline_of(m_program, m_rates, t.machine.topology.get(), stack, server,
                  {{c.gemm_cost, c.attention_cost, c.experts_cost, c.other_cost},
                   c.waited_cost,
                   c.routing_cost,
                   c.copies_cost});
  const double step_ms = timeline.total_ms();
  const double tokens = real(t.global_batch) * real(t.sequence);
  const ByWork& work = timeline.work_ms;
  TrainingPrediction prediction{
      .step = {timeline.compute_ms - timeline.optimizer_ms - work.attention - work.experts -
                   work.other,
               work.attention, work.experts, work.other, timeline.optimizer_ms,
               timeline.communication_ms, timeline.host_wait_ms, timeline.idle_ms},
      .tokens_per_s = 1e3 * tokens / step_ms,
      .mfu = m_program.operations * m_program.microbatches / m_program.stages /
             (step_ms * m_program.peak_tflops * 1e9),
      .memory = m_program.memory,
      .basis = m_program.basis};
  // Links differ severalfold between clusters.
  const double error = std::hypot(c.log_error, 0.5 * timeline.communication_ms / step_ms,
                                  m_program.basis == Basis::specification ? 0.15 : 0);
  prediction.step_interval_ms = {
      step_ms * std::max(std::exp(-error), std::min(prediction.mfu, 1.0)),
      step_ms * std::exp(error)};
  if (timeline.energy_j) {
    prediction.gpu_power_w = 1e3 * *timeline.energy_j / step_ms;
    prediction.joules_per_token = *timeline.energy_j * real(t.gpus) / tokens;
  }
  Memory& memory = prediction.memory;
  memory.gradients_bytes *= c.gradient_bytes / kNominal.gradient_bytes;
  memory.optimizer_bytes *= c.optimizer_bytes / kNominal.optimizer_bytes;
  memory.logits_bytes *= c.logit_bytes / kNominal.logit_bytes;
  // Full recomputation keeps little but each layer's input, whatever the framework.
  if (t.recompute != Recompute::full) {
    memory.activations_bytes *= (c.activation_cost + c.gathered_share * real(t.tensor - 1)) *
                                (t.recompute == Recompute::selective ? c.selective_cost : 1);
  }
  memory.reserve_bytes = c.reserve_gib * 0x1p30;
  const double fullness = memory.total_bytes() / t.machine.device->usable_bytes();
  prediction.fits = fullness <= 1;
  prediction.is_close = std::abs(fullness - 1) < kMemoryError;
  return prediction;
}

}  // namespace gemmcast::system
