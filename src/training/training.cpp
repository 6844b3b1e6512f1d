#include "training.hpp"

#include <fmt/format.h>

#include "gemmcast/error.hpp"
#include "power/bill.hpp"
#include "program/placement.hpp"
#include "program/timeline.hpp"

namespace gemmcast {

TrainingStep::TrainingStep(Costs& costs, const workload::Workload& workload, Training training)
    : m_training(std::move(training)) {
  Training& t = m_training;
  t.mode = Mode::train;
  if (t.layout.pipeline == 1) t.layout.virtual_stages = 1;
  if (!workload.sequence)
    throw InputError(workload.name + " takes no tokens: use gemmcast network --mode train");
  check_sizes({{"sequence", real(t.sequence)},
               {"micro_batch", real(t.micro_batch)},
               {"global_batch", real(t.global_batch)},
               {"lora_rank", real(t.lora_rank.value_or(1))}});
  check_job(workload, t);
  if (t.optimizer_dtype != Dtype::fp32 && t.optimizer_dtype != Dtype::bf16)
    throw InputError(
        "optimizer_dtype must be fp32 or bf16: for 8 bits, set optimizer to adam-8bit");
  const std::int64_t at_once = t.layout.replicas() * t.micro_batch;
  if (t.global_batch % at_once != 0) {
    throw InputError(
        fmt::format("a global batch of {} does not divide among {} replicas in micro-batches of {}",
                    t.global_batch, t.layout.replicas(), t.micro_batch));
  }
  if (t.layout.context > t.sequence)
    throw InputError("context cannot be more than the sequence's tokens");
  m_program =
      costs.program_of(workload, t,
                       {.sequences = {{real(t.micro_batch), real(t.sequence), real(t.sequence)}},
                        .microbatches = real(t.global_batch / at_once)});
}

TrainingPrediction TrainingStep::predict(const Overheads& overheads) const {
  constexpr double kMemoryError = 0.1;
  const Training& t = m_training;
  const Timeline timeline = timeline_of(m_program, overheads);
  const BoardMemory memory = memory_under(overheads, m_program, t);
  TrainingPrediction prediction{
      .step = timeline.time,
      .tokens_per_s = 1e3 * real(t.global_batch) * real(t.sequence) / timeline.time.total_ms(),
      .mfu = timeline.peak_share,
      .gpu_power = timeline.powered.gpu_power,
      .memory = memory.shown,
      .basis = m_program.basis};
  if (prediction.gpu_power)
    prediction.joules_per_token =
        prediction.gpu_power->mean_w * real(t.layout.gpus) / prediction.tokens_per_s;
  const double usable_bytes = t.device().usable_bytes();
  prediction.fits = memory.needed_bytes <= usable_bytes;
  prediction.is_close = memory.wanted_bytes > (1 - kMemoryError) * usable_bytes &&
                        memory.needed_bytes < (1 + kMemoryError) * usable_bytes;
  return prediction;
}

TrainingPrediction predict_training(Costs& costs, const workload::Workload& workload,
                                    const Training& training) {
  const TrainingStep step(costs, workload, training);
  const Standing standing = step.standing();
  const Calibration& calibration = costs.calibration(standing);
  TrainingPrediction prediction = step.predict(calibration.overheads());
  prediction.step_interval_ms = calibration.interval_ms(standing, prediction.step.total_ms());
  return prediction;
}

Training as_given(Training like, const TrainingGoal& goal) {
  like.layout = goal.layout.as_given();
  check_layout(like.layout);
  like.micro_batch = goal.micro_batch.value_or(1);
  like.recompute = goal.recompute.value_or(Recompute::none);
  like.global_batch =
      goal.global_batch.value_or(whole(real(like.layout.replicas()) * real(like.micro_batch)));
  return like;
}

std::optional<double> TrainingOption::days() const {
  return training.tokens ? std::optional(*training.tokens / prediction.tokens_per_s / 86400)
                         : std::nullopt;
}

double TrainingOption::gpu_hours_per_million_tokens() const {
  return 1e6 * real(training.layout.gpus) / (3600 * prediction.tokens_per_s);
}

Bill TrainingOption::bill() const {
  return power::hourly_bill(training.cluster, 1, power::mean_w_of(prediction.gpu_power));
}

}  // namespace gemmcast
