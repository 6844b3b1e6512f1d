#include "gemmcast/system/network.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "gemmcast/error.hpp"
#include "placement.hpp"
#include "timeline.hpp"

namespace gemmcast::system {
namespace {

// Software alone moves a network's time this much, whatever is known of its GEMMs.
constexpr double kSoftwareLogError = 0.25;

Step step_of(const Run& run, Phase phase) {
  const double tokens = real(run.sequence.value_or(1));
  // Each decoded token waits for the last, so the batch goes through whole.
  if (phase == Phase::decode)
    return {phase, {{real(run.batch), 1, tokens + real(run.new_tokens) / 2}}};
  const double microbatches = real(run.microbatches.value());
  return {phase, {{std::ceil(real(run.batch) / microbatches), tokens, tokens}}, microbatches};
}

void check_parallelism(const workload::Workload& workload, const Run& run) {
  constexpr std::int64_t kMost = 1 << 24;
  for (const std::int64_t count :
       {run.gpus, run.tensor, run.pipeline, run.jobs, run.batch, run.new_tokens,
        run.sequence.value_or(1), run.microbatches.value_or(1)}) {
    if (count < 1 || count > kMost)
      throw InputError(fmt::format(
          "batches, sequences and numbers of GPUs must be from 1 to {}, not {}", kMost, count));
  }
  if (run.gpus % (run.tensor * run.pipeline) != 0)
    throw InputError(
        fmt::format("{} GPUs do not divide into groups of {} (tensor) by {} (pipeline)", run.gpus,
                    run.tensor, run.pipeline));
  if (run.microbatches > run.batch)
    throw InputError("there cannot be more microbatches than samples");
  check_split(workload, run, {});
}

Run with_defaults(const workload::Workload& workload, Run run) {
  if (workload.linpack_order) {
    if (run.mode == Mode::train || run.batch > 1 || run.pipeline > 1)
      throw InputError("hpl solves one problem: it has no training, batch or pipeline");
    run.dtype = Dtype::fp64;
  }
  validate(Query{{.dtype = run.dtype}, run.device, {}, Regime::cold, run.power_limit_w});
  if (run.sequence && !workload.sequence)
    throw InputError(
        fmt::format("{} takes no sequence, so it has no sequence length", workload.name));
  if (!run.sequence) run.sequence = workload.sequence;
  check_parallelism(workload, run);
  if (run.weight_bits &&
      ((*run.weight_bits != 4 && *run.weight_bits != 8) || run.mode == Mode::train ||
       *run.weight_bits >= 8 * element_bytes(run.dtype)))
    throw InputError(
        "quantised weights have 8 or 4 bits, fewer than the dtype, and are for inference");
  const Architecture& chip = run.device->architecture;
  if (!run.fuses_attention)
    run.fuses_attention =
        element_bytes(run.dtype) <= 2 && (chip.sm_version == 0 || chip.sm_version >= 70);
  if (!run.optimizer) run.optimizer = workload.sequence ? Optimizer::adam : Optimizer::sgd;
  if (!run.microbatches)
    run.microbatches = run.pipeline > 1 ? std::min(run.batch, 4 * run.pipeline) : 1;
  if (!run.topology && run.gpus > 1)
    run.topology = std::make_shared<const Topology>("auto", *run.device);
  return run;
}

}  // namespace

struct NetworkPlan::Parts {
  Run run;
  Rates rates;
  double parameters = 0;
  double forward_macs = 0;
  std::optional<std::int64_t> linpack_order;
  /// The names and counts of the operations that the tasks come from.
  std::vector<LayerCost> sources;
  double cache_bytes = 0;
  Program step;
  std::optional<Program> first_token, decode;

  [[nodiscard]] const StackConstants& stack(const Software& software) const {
    return rates.is_cpu                ? software.cpu
           : run.stack == Stack::eager ? software.eager
                                       : software.compiled;
  }

  [[nodiscard]] Timeline timeline(const Program& program, const Software& software) const {
    Timeline timeline =
        timeline_of(program, rates, run.topology.get(), stack(software), software.server);
    if (timeline.energy_j) *timeline.energy_j *= real(run.gpus);
    return timeline;
  }

  [[nodiscard]] Generation generate(const Software& software) const {
    const Timeline prompt = timeline(*first_token, software);
    const Timeline token = timeline(*decode, software);
    const double sequences = real(run.batch) * real(run.replicas()) * real(run.jobs);
    const double tokens = real(run.new_tokens);
    const double request_ms = prompt.total_ms() + (tokens - 1) * token.total_ms();
    Generation generation{prompt.total_ms(), token.total_ms(), 1e3 * sequences / token.total_ms(),
                          1e3 * sequences * tokens / request_ms};
    if (prompt.energy_j) {
      const double request_j = *prompt.energy_j + (tokens - 1) * token.energy_j.value();
      generation.joules_per_token = request_j / (sequences * tokens);
      generation.power_w = 1e3 * request_j / request_ms;
    }
    return generation;
  }
};

NetworkPlan::NetworkPlan(Predictor& predictor, const workload::Workload& workload, const Run& run) {
  auto parts = std::make_shared<Parts>();
  const Run& full = parts->run = with_defaults(workload, run);
  ModelCosts costs(predictor, full);
  parts->rates = costs.rates();
  parts->parameters = workload.parameters();
  parts->forward_macs = workload.forward_macs(full.sequence.value_or(1));
  if (workload.linpack_order) {
    const auto filling =
        static_cast<std::int64_t>(
            std::sqrt(0.8 * full.device->memory_bytes() * real(full.gpus) / 8) / 1024) *
        1024;
    parts->linpack_order = *workload.linpack_order > 0 ? *workload.linpack_order
                                                       : std::max<std::int64_t>(filling, 1024);
    parts->step = lower_linpack(*parts->linpack_order, full);
    parts->sources = {
        {"trailing update", 1}, {"panel and triangular solve", 1}, {"pivots and row swaps", 1}};
    parts->forward_macs = parts->step.operations * real(full.gpus) / 2;
  } else {
    parts->step = lower(workload, full,
                        step_of(full, full.mode == Mode::train ? Phase::training : Phase::forward));
    for (const workload::Operation& operation : workload.operations) {
      const bool is_fused = operation.part == workload::Part::experts;
      parts->sources.push_back({is_fused ? "experts" : operation.name, operation.count});
    }
  }
  if (parts->step.tasks.empty())
    throw InputError(fmt::format("{} has no operation that can be costed", workload.name));
  costs.apply(parts->step);
  if (workload.generates && full.mode == Mode::infer) {
    costs.apply(
        parts->first_token.emplace(lower(workload, full, step_of(full, Phase::first_token))));
    costs.apply(parts->decode.emplace(lower(workload, full, step_of(full, Phase::decode))));
    parts->cache_bytes =
        real(full.batch) * cache_bytes(workload, full, {}, real(*full.sequence + full.new_tokens));
  }
  m_parts = std::move(parts);
}

const Run& NetworkPlan::run() const { return m_parts->run; }

std::optional<std::int64_t> NetworkPlan::linpack_order() const { return m_parts->linpack_order; }

NetworkPrediction NetworkPlan::predict(const Software& software) const {
  const Parts& parts = *m_parts;
  const Run& run = parts.run;
  const double microbatches = real(*run.microbatches);
  const Timeline timeline = parts.timeline(parts.step, software);

  const double step_ms = timeline.total_ms();
  const double jobs = real(run.jobs);
  NetworkPrediction prediction{.parameters = parts.parameters,
                               .forward_macs = parts.forward_macs,
                               .step_ms = step_ms,
                               .basis = parts.step.basis,
                               .power_basis = parts.step.power_basis};
  // Links differ severalfold between hosts, and nothing checks the sharing of a GPU.
  const double unsure = std::hypot(
      kSoftwareLogError, (timeline.communication_ms + timeline.host_wait_ms) / step_ms * 0.7,
      run.jobs > 1 ? 0.4 : 0);
  prediction.step_interval_ms = {
      step_ms * std::exp(-std::hypot(parts.step.log_error.low, 0.7 * unsure)),
      step_ms * std::exp(std::hypot(parts.step.log_error.high, unsure))};
  if (run.jobs > 1) prediction.basis = Basis::specification;
  prediction.samples_per_s =
      1e3 * jobs * (parts.linpack_order ? 1 : real(run.batch) * real(run.replicas())) / step_ms;
  const double gpu_tflops =
      jobs * parts.step.operations * microbatches / real(run.pipeline) / (step_ms * 1e9);
  prediction.tflops = gpu_tflops * real(run.gpus);
  prediction.peak_share = gpu_tflops / parts.step.peak_tflops;
  prediction.step_interval_ms.low =
      std::max(prediction.step_interval_ms.low, step_ms * std::min(1.0, prediction.peak_share));
  prediction.energy_j = timeline.energy_j;
  if (prediction.energy_j) prediction.power_w = 1e3 * *prediction.energy_j / step_ms;
  std::tie(prediction.compute_ms, prediction.host_wait_ms, prediction.communication_ms,
           prediction.idle_ms) = std::tie(timeline.compute_ms, timeline.host_wait_ms,
                                          timeline.communication_ms, timeline.idle_ms);
  prediction.busy_share = std::min(1.0, jobs * timeline.compute_ms / step_ms);
  prediction.memory_gb =
      jobs *
      ((parts.first_token ? *parts.first_token : parts.step).memory.total_bytes() +
       parts.cache_bytes) *
      0x1p-30;
  prediction.fits = prediction.memory_gb * 0x1p30 <= run.device->usable_bytes();
  if (parts.decode) prediction.generation = parts.generate(software);
  return prediction;
}

std::vector<LayerCost> NetworkPlan::layers(const Software& software) const {
  const Parts& parts = *m_parts;
  std::vector<LayerCost> layers = parts.sources;
  layers.push_back({"optimizer", 1});
  for (const Task& task : parts.step.tasks) {
    LayerCost& layer = layers[task.operation];
    const double times =
        (&layer == &layers.back() ? 1 : real(*parts.run.microbatches)) / real(parts.run.pipeline);
    layer.time_ms += times * task_ms(task, parts.rates, parts.stack(software));
    if (!layer.gemm && task.kind <= Task::Kind::pointwise) layer.gemm = task.gemm;
  }
  std::erase_if(layers, [](const LayerCost& layer) { return layer.time_ms == 0; });
  std::ranges::stable_sort(layers, std::greater(), &LayerCost::time_ms);
  return layers;
}

}  // namespace gemmcast::system
