#include <fmt/format.h>

#include <algorithm>

#include "timeline.hpp"

namespace gemmcast::trace {

Replay replay(const std::vector<TracedKernel>& kernels, std::span<const double> factors) {
  // From a launch to its kernel's start on an idle GPU; and from one queued kernel to the next.
  constexpr double kLatencyUs = 10, kQueuedGapUs = 1;
  // A kernel that was queued for so long has held up the host, and not the other way round.
  constexpr double kLongQueueUs = 2000;
  Replay result;
  if (kernels.empty()) return result;
  const double first_us = kernels.front().start_us;
  double old_end_us = first_us, end_us = first_us, host_shift_us = 0;
  for (const TracedKernel& kernel : kernels) {
    const double factor = factors.empty() ? 1 : factors[kernel.operation];
    const double gap_us = kernel.start_us - old_end_us;
    const bool knows_launch = !std::isnan(kernel.launched_us);
    const bool awaited_host =
        knows_launch ? gap_us > kQueuedGapUs && kernel.launched_us > old_end_us - kLatencyUs
                     : gap_us > kLatencyUs;
    if (kernel.follows_wait || !knows_launch) host_shift_us = end_us - old_end_us;
    double start_us = end_us + (awaited_host ? kQueuedGapUs
                                : gap_us < 0 ? gap_us * factor
                                             : gap_us);
    if (awaited_host) start_us = std::max(start_us, kernel.start_us + host_shift_us);
    if (knows_launch && kernel.start_us - kernel.launched_us < kLongQueueUs)
      start_us = std::max(start_us, std::min(kernel.start_us, kernel.launched_us) + host_shift_us);
    const double new_end_us = std::max(end_us, start_us + factor * kernel.duration_us);
    result.busy_us += new_end_us - std::max(end_us, start_us);
    result.host_wait_us += awaited_host ? start_us - end_us : 0;
    end_us = new_end_us;
    old_end_us = std::max(old_end_us, kernel.start_us + kernel.duration_us);
  }
  result.span_us = end_us - first_us;
  return result;
}

Summary summarise(const Trace& trace) {
  Summary summary;
  for (const TracedOperation& operation : trace.operations) {
    summary.kernels += operation.kernels;
    summary.kernel_ms += operation.total_ms;
    summary.work_ms[static_cast<std::size_t>(operation.work)] += operation.total_ms;
    if (operation.work < Work::collective && !operation.gemm)
      summary.shapeless_ms += operation.total_ms;
  }
  if (trace.kernels.empty()) return summary;
  const Replay same = replay(trace.kernels, {});
  std::tie(summary.busy_ms, summary.span_ms, summary.host_wait_ms) =
      std::tuple(1e-3 * same.busy_us, 1e-3 * same.span_us, 1e-3 * same.host_wait_us);
  return summary;
}

std::vector<std::string> remarks_on(const Trace& trace, const Summary& summary) {
  std::vector<std::string> remarks;
  const auto percent = [&](double time_ms) {
    return 100 * time_ms / std::max(summary.kernel_ms, 1e-9);
  };
  if (summary.is_host_bound()) {
    remarks.push_back(
        fmt::format("The host is the limit: the GPU waits for it through {:.0f}% of the span, "
                    "which no quicker GPU wins back. "
                    "Try CUDA graphs, torch.compile or a larger batch. The profiler slows the host "
                    "too, most of all with_stack",
                    100 * summary.host_wait_ms.value() / summary.span_ms.value()));
  }
  if (percent(summary.shapeless_ms) > 1) {
    remarks.push_back(
        fmt::format("Shapes are missing for {:.0f}% of the kernel time, which is known by names "
                    "alone and cannot be judged. {}",
                    percent(summary.shapeless_ms), kHowToRecordShapes));
  }
  double fp32_ms = 0;
  for (const TracedOperation& operation : trace.operations)
    fp32_ms +=
        operation.gemm && operation.gemm->dtype == Dtype::fp32 && operation.work == Work::gemm
            ? operation.total_ms
            : 0;
  if (percent(fp32_ms) > 10 && trace.device && trace.device->peak_tflops(Dtype::tf32))
    remarks.push_back(fmt::format(
        "fp32 GEMMs take {:.0f}% of the kernel time. If less precision will do, allow TF32",
        percent(fp32_ms)));
  if (percent(trace.reordering_ms) > 1)
    remarks.push_back(fmt::format(
        "Reordering tensors for convolutions takes {:.0f}% of the kernel time. Try channels_last",
        percent(trace.reordering_ms)));
  if (trace.stray_kernels > 0)
    remarks.push_back(fmt::format(
        "{} kernels were launched before the trace began, and are left out", trace.stray_kernels));
  return remarks;
}

}  // namespace gemmcast::trace
