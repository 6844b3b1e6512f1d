// Scales each measured operation by the ratio of the model's times for it on two GPUs. Nothing
// here is fitted to a trace.

#include <algorithm>
#include <numeric>

#include "core/text.hpp"
#include "ops/attention/attention.hpp"
#include "program/costs.hpp"
#include "program/timeline.hpp"
#include "timeline.hpp"

namespace gemmcast::trace {
namespace {

/// What starting and ending any kernel takes.
constexpr double kFloorMs = 0.002;

bool mentions(std::string_view kernel, std::initializer_list<std::string_view> parts) {
  const std::string lower = to_lower(kernel);
  return std::ranges::any_of(
      parts, [&](std::string_view part) { return lower.find(part) != std::string::npos; });
}

/// A kernel's name gives its tile, and a tile has a short side only for a GEMM that has one. What
/// follows `stages` is no tile, but the depth of each stage and their number.
bool is_for_few_rows(std::string_view kernel) {
  const std::string_view tile = kernel.substr(0, kernel.find("_stages_"));
  return (mentions(tile, {"x8_", "x16_", "x16x", "_16x", "_8x", "_32x", "mt16x", "mt32x"}) ||
          mentions(kernel, {"gemv", "splitk", "decode", "paged", "splitkv"})) &&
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

/// One cluster's times for tasks.
class Side {
 public:
  Side(Costs& costs, const Cluster& cluster)
      : m_costs(costs),
        m_job{.cluster = cluster, .dtype = dtype_on(*cluster.device, Dtype::fp16)} {}

  /// A program of the one task.
  [[nodiscard]] Program cost(Task task) const {
    task.gemm.dtype = dtype_on(m_job.device(), task.gemm.dtype);
    if (auto* shape = std::get_if<ops::attention::Shape>(&task.fused))
      shape->kv_dtype = task.gemm.dtype;
    Program program{.tasks = {task}};
    m_costs.apply(program, m_job);
    return program;
  }

  [[nodiscard]] const Rates& rates() const { return m_streaming.rates; }
  [[nodiscard]] double streaming_ms() const { return m_streaming.tasks[0].model_ms; }

 private:
  Costs& m_costs;
  Job m_job;
  /// No memory reaches its nominal rate, and a long GEMM of one row shows how near this one comes.
  Program m_streaming = cost({.kind = Task::Kind::gemm, .gemm = {1, 32768, 32768}});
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
  Scaler(Costs& costs, const Trace& trace, const Cluster& cluster)
      : m_trace(trace),
        m_target_device(*cluster.device),
        m_source(costs, {trace.device}),
        m_target(costs, cluster) {}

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
    const Program before = m_source.cost(task);
    // cuDNN takes TF32 wherever there is any.
    if (operation.work == Work::convolution && task.gemm.dtype == Dtype::fp32 &&
        !m_trace.device->peak_tflops(Dtype::tf32) && m_target_device.architecture.sm_version > 0)
      task.gemm.dtype = Dtype::tf32;
    const Program after = m_target.cost(task);
    const std::pair dtypes(before.tasks[0].gemm.dtype, after.tasks[0].gemm.dtype);
    if (dtypes.first != dtypes.second && std::ranges::count(forecast.replaced, dtypes) == 0)
      forecast.replaced.push_back(dtypes);
    const double factor = std::max(after.tasks[0].model_ms / before.tasks[0].model_ms,
                                   std::min(1.0, kFloorMs / call_ms));
    // The two errors partly cancel, as one lab and one shape are on both sides.
    const auto half_width = [](const Program& one) {
      return (one.log_error.high - one.log_error.low) / 2;
    };
    const double guessed = operation.gemm && operation.work != Work::convolution ? 0 : 0.3;
    return {factor, std::hypot(std::max(half_width(before), half_width(after)), guessed),
            after.tasks[0].power_w,
            std::max({before.basis, after.basis,
                      guessed > 0 ? Basis::extrapolated : Basis::calibrated})};
  }

  [[nodiscard]] const Rates& target_rates() const { return m_target.rates(); }

 private:
  const Trace& m_trace;
  const Device& m_target_device;
  Side m_source, m_target;
};

}  // namespace

Forecast forecast(Costs& costs, const Trace& trace, const Cluster& cluster) {
  Scaler scaler(costs, trace, cluster);
  Forecast result{cluster};
  std::vector<double> factors;
  std::array<double, 3> by_basis_ms{};
  double energy_mj = 0;
  for (const TracedOperation& operation : trace.operations) {
    Scaling scaling = scaler.scale(operation, result);
    // On the traced GPU itself, only a limit's effect is in doubt.
    if (cluster.device->name == trace.device->name)
      scaling.log_error = std::abs(std::log(scaling.factor)) / 2;
    const double time_ms = operation.total_ms * factors.emplace_back(scaling.factor);
    result.kernel_ms += time_ms;
    result.kernel_interval_ms.low += time_ms * std::exp(-scaling.log_error);
    result.kernel_interval_ms.high += time_ms * std::exp(scaling.log_error);
    by_basis_ms[static_cast<std::size_t>(scaling.basis)] += time_ms;
    energy_mj += time_ms * scaling.power_w;
  }
  result.basis = prevailing(by_basis_ms);
  const Replay replayed = replay(trace.kernels, factors);
  if (!trace.kernels.empty()) result.span_ms = 1e-3 * replayed.span_us;
  const double span_ms = result.span_ms.value_or(result.kernel_ms);
  if (cluster.usd_per_gpu_hour) result.usd = *cluster.usd_per_gpu_hour * span_ms / 3.6e6;
  if (result.kernel_ms == 0) return result;
  // Kernels that overlap share the board's power.
  const Rates& rates = scaler.target_rates();
  const double busy_ms = result.span_ms ? 1e-3 * replayed.busy_us : span_ms;
  const double working_mj = busy_ms * (energy_mj / result.kernel_ms - rates.idle_w);
  if (const auto power_w = mean_power_w(rates, {}, working_mj, busy_ms, span_ms))
    result.energy_j = 1e-3 * *power_w * span_ms;
  return result;
}

}  // namespace gemmcast::trace
