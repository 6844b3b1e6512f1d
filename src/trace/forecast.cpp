// Scales each measured operation by the ratio of the model's times for it on two machines. Nothing
// here is fitted to a trace.

#include <algorithm>
#include <numeric>

#include "core/text.hpp"
#include "ops/attention/attention.hpp"
#include "system/task_costs.hpp"
#include "timeline.hpp"

namespace gemmcast::trace {
namespace {

using system::Task;

/// What starting and ending any kernel takes.
constexpr double kFloorMs = 0.002;

bool mentions(std::string_view kernel, std::initializer_list<std::string_view> parts) {
  const std::string lower = to_lower(kernel);
  return std::ranges::any_of(
      parts, [&](std::string_view part) { return lower.find(part) != std::string::npos; });
}

/// A kernel's name gives its tile, and a tile has a short side only for a GEMM that has one.
bool is_for_few_rows(std::string_view kernel) {
  return mentions(kernel, {"gemv", "x8_", "x16_", "x16x", "_16x", "_8x", "_32x", "mt16x", "mt32x",
                           "splitk", "decode", "paged", "splitkv"}) &&
         !mentions(kernel, {"mt128x128", "mt256x128", "mt128x256", "mt256x256", "mt256x192",
                            "mt128x224", "prefill", "q128"});
}

Dtype dtype_named_in(std::string_view kernel) {
  return mentions(kernel, {"e4m3", "fp8", "_f8"})                 ? Dtype::fp8
         : mentions(kernel, {"tf32"})                             ? Dtype::tf32
         : mentions(kernel, {"sgemm", "f32f32_f32f32", "scudnn"}) ? Dtype::fp32
         : mentions(kernel, {"dgemm", "f64"})                     ? Dtype::fp64
                                                                  : Dtype::fp16;
}

/// The next wider type that the device has.
Dtype dtype_on(const Device& device, Dtype dtype) {
  using enum Dtype;
  while (!device.peak_tflops(dtype) && dtype != fp32)
    dtype = dtype == fp4 ? fp8 : dtype == fp8 || dtype == int8 || dtype == bf16 ? fp16 : fp32;
  return dtype;
}

/// One machine's times for tasks.
class Side {
 public:
  Side(Predictor& predictor, const system::Machine& machine)
      : m_device(*machine.device),
        m_costs(predictor, {.device = machine.device,
                            .dtype = dtype_on(m_device, Dtype::fp16),
                            .power_limit_w = machine.power_limit_w}) {}

  /// A program of the one task.
  system::Program cost(Task task) {
    task.gemm.dtype = dtype_on(m_device, task.gemm.dtype);
    if (auto* shape = std::get_if<ops::attention::Shape>(&task.fused))
      shape->kv_dtype = task.gemm.dtype;
    system::Program program;
    program.tasks = {task};
    m_costs.apply(program);
    return program;
  }

  [[nodiscard]] const system::Rates& rates() const { return m_costs.rates(); }
  /// No memory reaches its nominal rate, and a long GEMM of one row shows how near this one comes.
  double streaming_ms() {
    return cost({.kind = Task::Kind::gemm, .gemm = {1, 32768, 32768}}).tasks[0].model_ms;
  }

 private:
  const Device& m_device;
  system::ModelCosts m_costs;
};

/// Work of the kind that the kernel's name tells, which grows with `size`.
Task stand_in(const TracedOperation& operation, std::int64_t size) {
  const bool is_short = operation.work != Work::convolution && is_for_few_rows(operation.kernel);
  Task task{.kind = Task::Kind::gemm,
            .gemm = {is_short ? 16 : size, size, size, 1, dtype_named_in(operation.kernel)}};
  if (operation.work != Work::attention) return task;
  task.kind = Task::Kind::attention;
  task.gemm = {.batch = is_short ? 16 : 1, .dtype = task.gemm.dtype};
  task.fused = ops::attention::Shape{.queries = is_short ? 1 : size,
                                     .keys = size,
                                     .heads = 32,
                                     .kv_heads = 8,
                                     .head_dim = 128,
                                     .value_dim = 128};
  return task;
}

/// Its own shape; or else a stand-in that takes as long on the traced GPU.
Task task_of(const TracedOperation& operation, const Trace& trace, Side& source) {
  if (operation.gemm) {
    Task task{.kind = operation.attention ? Task::Kind::attention : Task::Kind::gemm,
              .gemm = *operation.gemm};
    if (operation.attention)
      task.fused = ops::attention::shape_of(query_of(operation, trace.device));
    return task;
  }
  std::int64_t size = 256;
  while (size < 65536 &&
         source.cost(stand_in(operation, size)).tasks[0].model_ms < operation.call_ms())
    size = size % 3 == 0 ? size / 3 * 4 : size / 2 * 3;
  return stand_in(operation, size);
}

struct Scaling {
  double factor = 1;
  /// Half of a 90% interval, as a natural logarithm.
  double log_error = 0;
  double power_w = 0;
  Basis basis = Basis::specification;
};

class Scaler {
 public:
  Scaler(Predictor& predictor, const Trace& trace, const system::Machine& machine)
      : m_trace(trace),
        m_target_device(*machine.device),
        m_source(predictor, {trace.device}),
        m_target(predictor, machine) {}

  Scaling scale(const TracedOperation& operation, Forecast& forecast) {
    // A collective waits for links and for other ranks, which the trace does not describe.
    if (operation.work == Work::collective)
      return {1, 0.5, std::midpoint(target_rates().idle_w, target_rates().streaming_w)};
    const double call_ms = std::max(operation.call_ms(), 1e-9);
    if (operation.work == Work::other) {
      const double floor_share = std::min(1.0, kFloorMs / call_ms);
      return {std::lerp(m_target.streaming_ms() / m_source.streaming_ms(), 1.0, floor_share), 0.3,
              target_rates().streaming_w, Basis::extrapolated};
    }
    Task task = task_of(operation, m_trace, m_source);
    const system::Program before = m_source.cost(task);
    // cuDNN takes TF32 wherever there is any.
    if (operation.work == Work::convolution && task.gemm.dtype == Dtype::fp32 &&
        !m_trace.device->peak_tflops(Dtype::tf32) && m_target_device.architecture.sm_version > 0)
      task.gemm.dtype = Dtype::tf32;
    const system::Program after = m_target.cost(task);
    const std::pair dtypes(before.tasks[0].gemm.dtype, after.tasks[0].gemm.dtype);
    if (dtypes.first != dtypes.second && std::ranges::count(forecast.replaced, dtypes) == 0)
      forecast.replaced.push_back(dtypes);
    const double factor = std::max(after.tasks[0].model_ms / before.tasks[0].model_ms,
                                   std::min(1.0, kFloorMs / call_ms));
    // The two errors partly cancel, as one lab and one shape are on both sides.
    const auto half_width = [](const system::Program& one) {
      return (one.log_error.high - one.log_error.low) / 2;
    };
    const double guessed = operation.gemm && operation.work != Work::convolution ? 0 : 0.3;
    return {factor, std::hypot(std::max(half_width(before), half_width(after)), guessed),
            after.tasks[0].power_w,
            std::max({before.basis, after.basis,
                      guessed > 0 ? Basis::extrapolated : Basis::calibrated})};
  }

  [[nodiscard]] const system::Rates& target_rates() const { return m_target.rates(); }

 private:
  const Trace& m_trace;
  const Device& m_target_device;
  Side m_source, m_target;
};

}  // namespace

Forecast forecast(Predictor& predictor, const Trace& trace, const system::Machine& machine) {
  Scaler scaler(predictor, trace, machine);
  Forecast result{machine};
  std::vector<double> factors;
  std::array<double, 3> by_basis_ms{};
  double energy_mj = 0;
  for (const TracedOperation& operation : trace.operations) {
    Scaling scaling = scaler.scale(operation, result);
    // On the traced GPU itself, only a limit's effect is in doubt.
    if (machine.device->name == trace.device->name)
      scaling.log_error = std::abs(std::log(scaling.factor)) / 2;
    const double time_ms = operation.total_ms * factors.emplace_back(scaling.factor);
    result.kernel_ms += time_ms;
    result.kernel_interval_ms.low += time_ms * std::exp(-scaling.log_error);
    result.kernel_interval_ms.high += time_ms * std::exp(scaling.log_error);
    by_basis_ms[static_cast<std::size_t>(scaling.basis)] += time_ms;
    energy_mj += time_ms * scaling.power_w;
  }
  result.basis = system::prevailing(by_basis_ms);
  const Replay replayed = replay(trace.kernels, factors);
  if (!trace.kernels.empty()) result.span_ms = 1e-3 * replayed.span_us;
  const double span_ms = result.span_ms.value_or(result.kernel_ms);
  if (machine.usd_per_gpu_hour) result.usd = *machine.usd_per_gpu_hour * span_ms / 3.6e6;
  const system::Rates& rates = scaler.target_rates();
  if (rates.limit_w == 0 || result.kernel_ms == 0) return result;
  // Kernels that overlap share the board's power.
  const double busy_ms = result.span_ms ? 1e-3 * replayed.busy_us : span_ms;
  result.energy_j =
      1e-3 * (busy_ms * energy_mj / result.kernel_ms + (span_ms - busy_ms) * rates.waiting_w());
  return result;
}

}  // namespace gemmcast::trace
