#include "task_costs.hpp"

#include <algorithm>
#include <cmath>

#include "core/time_limit.hpp"
#include "placement.hpp"

namespace gemmcast::system {
namespace {

/// The measured kernels for narrow weights are general ones. For a few rows, servers have others
/// that only stream the weights, as a plain GEMM of as many bytes does.
Gemm as_streamed(Gemm gemm) {
  if (!gemm.has_quantised_weights() || gemm.m > 8) return gemm;
  const double depth =
      static_cast<double>(gemm.k) * gemm.weight_bytes() / element_bytes(gemm.dtype);
  gemm.k = 8 * static_cast<std::int64_t>(std::ceil(depth / 8));
  gemm.weights.reset();
  return gemm;
}

}  // namespace

Basis prevailing(const std::array<double, 3>& time_ms) {
  const double most_ms = 0.75 * (time_ms[0] + time_ms[1] + time_ms[2]);
  return most_ms == 0                         ? Basis::specification
         : time_ms[0] >= most_ms              ? Basis::calibrated
         : time_ms[0] + time_ms[1] >= most_ms ? Basis::extrapolated
                                              : Basis::specification;
}

ModelCosts::ModelCosts(Predictor& predictor, Run run, std::optional<ServingEngine> engine)
    : m_predictor(predictor), m_run(std::move(run)), m_engine(engine) {
  const Device& device = *m_run.device;
  const Asked& streaming = ask({1, 16384, 16384, 1, activation_dtype(m_run)});
  const bool knows_power = streaming.answer.prediction.power_w.has_value();
  m_rates = {.bytes_per_ms = device.memory_gb_s * 1e6 / streaming.slowdown,
             .vector_operations_per_ms = device.vector_fp32_tflops * 1e9,
             .cache_bytes = device.l2_bytes(),
             .streaming_w = streaming.power_w,
             .idle_w = knows_power ? device.idle_w : 0,
             .limit_w = knows_power ? m_run.power_limit_w.value_or(device.tdp_w) : 0,
             .is_cpu = device.is_cpu()};
}

const ModelCosts::Asked& ModelCosts::ask(const Gemm& gemm, const Task::Fused& fused) {
  const decltype(m_asked)::key_type key{
      {gemm.m, gemm.n, gemm.k, gemm.batch, static_cast<std::int64_t>(gemm.dtype),
       static_cast<std::int64_t>(gemm.layout),
       gemm.weights ? 1 + static_cast<std::int64_t>(*gemm.weights) : 0},
      fused};
  const auto place = m_asked.lower_bound(key);
  return (place != m_asked.end() && place->first == key
              ? place
              : m_asked.emplace_hint(place, key, predict(gemm, fused)))
      ->second;
}

ModelCosts::Asked ModelCosts::predict(const Gemm& gemm, const Task::Fused& fused) {
  TimeLimit::check();
  Query query{gemm, m_run.device};
  if (const auto* shape = std::get_if<ops::attention::Shape>(&fused))
    query.operation = ops::attention::operation(*shape);
  if (const auto* shape = std::get_if<ops::experts::Shape>(&fused))
    query.operation = ops::experts::operation(*shape);
  // Fused layers were measured in bursts. So was a CPU, whose last-level cache holds a layer's
  // activations.
  if (query.operation) query.engine = m_engine;
  if (!query.operation && !m_run.device->is_cpu()) query.regime = Regime::cold;
  Asked asked{m_predictor.explain(query)};
  if (query.engine) {
    // A server takes another kernel where the measured one lags far behind the other engines'.
    constexpr double kMostLag = 1.2;
    Query any = query;
    any.engine.reset();
    double& own_ms = asked.answer.prediction.runtime_ms;
    own_ms = std::min(own_ms, kMostLag * m_predictor.predict(any).runtime_ms);
  }
  asked.power_w = asked.answer.prediction.power_w.value_or(m_rates.streaming_w);
  if (!m_run.power_limit_w) return asked;
  // A network runs long enough for the clock to settle, however short its kernels are.
  query.regime = Regime::sustained;
  const double usual_ms = m_predictor.predict(query).runtime_ms;
  query.power_limit_w = m_run.power_limit_w;
  asked.slowdown = m_predictor.predict(query).runtime_ms / usual_ms;
  asked.power_w = asked.slowdown < 0.999 ? asked.power_w * query.limit_w() / m_run.device->tdp_w
                                         : std::min(asked.power_w, query.limit_w());
  return asked;
}

/// Narrow weights are never slower to stream than wide ones, whatever one library's kernel does.
const ModelCosts::Asked& ModelCosts::ask_quickest(const Gemm& gemm, const Task::Fused& fused) {
  constexpr std::int64_t kFewRows = 64;
  const Asked* quickest = &ask(gemm, fused);
  const auto* layer = std::get_if<ops::experts::Shape>(&fused);
  // Until an expert has many rows, a layer of them only streams.
  if (gemm.weight_bytes() >= 2 ||
      (layer != nullptr ? layer->tokens * layer->active / layer->experts : gemm.m) > kFewRows)
    return *quickest;
  const Gemm wide{gemm.m, gemm.n, gemm.k, gemm.batch, activation_dtype(m_run), gemm.layout};
  for (const Gemm& other : {wide, layer != nullptr ? wide : as_streamed(gemm)}) {
    const Asked& rival = ask(other, fused);
    if (rival.answer.prediction.runtime_ms < quickest->answer.prediction.runtime_ms)
      quickest = &rival;
  }
  return *quickest;
}

const Prediction& ModelCosts::cost(Task& task) {
  // Past this a GEMM only repeats itself, and no measurement goes there.
  constexpr std::int64_t kLongest = std::int64_t{1} << 17U;
  Gemm gemm = task.gemm;
  for (std::int64_t* size : {&gemm.m, &gemm.k})
    *size = std::min(*size, m_rates.is_cpu ? kLongest / 16 : kLongest);
  const double repeats = task.gemm.operations() / gemm.operations();
  const Asked& asked = ask_quickest(gemm, task.fused);
  const physics::Estimate& estimate = asked.answer.estimate;
  double time_ms = asked.answer.prediction.runtime_ms;
  if (task.kind == Task::Kind::convolution) {
    // An implicit GEMM reads each pixel from memory once, not once for each tap.
    const auto overlapped = [&](double dram_ms) {
      return estimate.launch_ms + std::hypot(estimate.core_ms, dram_ms);
    };
    time_ms *=
        overlapped(estimate.dram_ms * std::min(1.0, task.bytes / task.gemm.footprint_bytes())) /
        overlapped(estimate.dram_ms);
  }
  task.model_ms = (time_ms + (repeats - 1) * std::max(time_ms - estimate.launch_ms, time_ms / 2)) *
                  asked.slowdown;
  task.power_w = asked.power_w;
  task.fill = std::min(1.0, estimate.schedule.blocks / m_run.device->sm_count);
  return asked.answer.prediction;
}

void ModelCosts::apply(Program& program) {
  std::array<double, 3> by_basis_ms{};
  std::array<double, 3> by_power_basis_ms{};
  double total_ms = 0, passes_ms = 0;
  Interval ends_ms;
  program.peak_tflops = m_run.device->peak_tflops(m_run.dtype).value();
  TimeLimit::check();
  for (Task& task : program.tasks) {
    if (!task.is_modelled()) {
      passes_ms += task.count * task.bytes / m_rates.bytes_per_ms;
      task.power_w = m_rates.streaming_w;
      // An SM needs some tens of kilobytes to be worth starting.
      task.fill = std::min(1.0, task.bytes / (32768.0 * m_run.device->sm_count));
      continue;
    }
    const Prediction& prediction = cost(task);
    // A checkpoint may run narrower arithmetic than the run's dtype.
    program.peak_tflops =
        std::max(program.peak_tflops, m_run.device->peak_tflops(task.gemm.dtype).value());
    const double time_ms = task.count * task.model_ms;
    by_basis_ms[static_cast<std::size_t>(prediction.basis)] += time_ms;
    by_power_basis_ms[static_cast<std::size_t>(prediction.power_basis)] += time_ms;
    // One model's errors go together, so the ends add.
    const Interval interval = prediction.runtime_interval_ms.value_or(
        Interval{prediction.runtime_ms, prediction.runtime_ms});
    ends_ms = {ends_ms.low + time_ms * interval.low / prediction.runtime_ms,
               ends_ms.high + time_ms * interval.high / prediction.runtime_ms};
    total_ms += time_ms;
  }
  program.log_error =
      total_ms > 0 ? Interval{std::log(ends_ms.low / total_ms), std::log(ends_ms.high / total_ms)}
                   : Interval{-0.3, 0.3};
  program.basis = prevailing(by_basis_ms);
  program.power_basis = prevailing(by_power_basis_ms);
  // No row has timed a pass over memory.
  if (passes_ms > 3 * total_ms) program.basis = std::max(program.basis, Basis::extrapolated);
}

double task_ms(const Task& task, const Rates& rates, const StackConstants& c) {
  using enum Task::Kind;
  constexpr double kModelledAttentionShare = 0.65;
  // glibc maps a tensor of over 32 MiB afresh each time.
  const bool faults =
      rates.is_cpu &&
      task.new_bytes > std::max(task.kernels, task.kind == layout ? 2.0 : 1.0) * 0x1p25;
  const double pages_ms = faults ? c.fresh_page_passes * task.new_bytes / rates.bytes_per_ms : 0;
  if (task.kind == attention)
    return task.count * task.model_ms * kModelledAttentionShare / c.attention_share;
  if (task.kind == experts) return task.count * task.model_ms;
  if (task.is_modelled()) {
    double cost = task.kind == gemm
                      ? c.gemm_cost
                      : (task.kind == pointwise ? c.pointwise_cost : c.convolution_cost) *
                            (task.is_backward ? c.backward_convolution_cost : 1);
    if (task.is_winograd) cost *= c.winograd_cost;
    if (task.gemm.has_quantised_weights() && element_bytes(task.gemm.dtype) >= 2)
      cost *= c.dequantize_cost;
    return task.count * (task.model_ms * cost + pages_ms + (task.kernels - 1) * c.kernel_us * 1e-3);
  }
  const double overflow = 2 * task.working_bytes / rates.cache_bytes;
  const double cached = 1 / (1 + overflow * overflow);
  const double streaming_ms =
      task.bytes / rates.bytes_per_ms * (1 - cached + cached / c.cache_gain);
  double work_ms = 0;
  switch (task.kind) {
    case depthwise:
      work_ms = std::max(streaming_ms, 2 * task.operations / rates.vector_operations_per_ms) /
                c.depthwise_share * (task.is_backward ? c.backward_convolution_cost : 1);
      break;
    case layout: work_ms = streaming_ms * c.layout_passes / c.stream_share; break;
    default:
      work_ms = streaming_ms / (task.kind == reduction ? c.reduction_share : c.stream_share) *
                (task.is_backward ? c.backward_passes : 1);
  }
  return task.count * (work_ms + pages_ms + task.kernels * c.kernel_us * 1e-3);
}

double& ByWork::of(const Task& task) {
  return task.kind == Task::Kind::attention ? attention
         : task.kind == Task::Kind::experts ? experts
         : task.is_modelled()               ? gemm
                                            : other;
}

StepCost cost_of(const Program& program, const Rates& rates, const StackConstants& c,
                 ByWork factors) {
  double host_ms = 0;
  StepCost cost;
  double filled_ms = 0;
  double bytes = 0;
  for (const Task& task : program.tasks) {
    const double time_ms = task_ms(task, rates, c) * factors.of(task);
    cost.work_ms.of(task) += time_ms;
    if (task.is_of_head) cost.head_ms += time_ms;
    if (task.is_backward) cost.backward_ms += time_ms;
    if (task.operation >= program.operation_count) cost.optimizer_ms += time_ms;
    cost.energy_mj += time_ms * std::min((task.power_w - rates.idle_w) * c.power_gain,
                                         rates.limit_w - rates.idle_w);
    filled_ms += time_ms * task.fill;
    bytes += task.count * task.bytes;
    host_ms += task.count * task.kernels * c.dispatch_us * 1e-3;
  }
  // Winograd's savings and a fitted software's gains must not add up to more than the peak.
  const double peak_ms = 1.0001 * program.operations / (program.peak_tflops * 1e9);
  cost.device_ms = std::max(cost.work_ms.total(), peak_ms);
  cost.saturated_ms =
      std::min(cost.device_ms,
               std::max({filled_ms, peak_ms, bytes / (rates.bytes_per_ms * c.stream_share)}));
  // The host runs ahead of a GPU, and the slower sets the pace. A CPU does both in turn.
  const auto fourth = [](double value) { return value * value * value * value; };
  cost.total_ms = rates.is_cpu ? cost.device_ms + host_ms
                               : std::sqrt(std::sqrt(fourth(cost.device_ms) + fourth(host_ms)));
  return cost;
}

}  // namespace gemmcast::system
