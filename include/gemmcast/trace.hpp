#pragma once

// `trace`: what one GPU ran, and what another would make of it. See docs/traces.md.

#include <cmath>

#include "gemmcast/job.hpp"
#include "gemmcast/settings.hpp"

namespace gemmcast {

enum class Work : std::uint8_t { gemm, attention, convolution, collective, other };

std::string_view to_string(Work work);

inline constexpr std::string_view kHowToRecordShapes =
    "Record with torch.profiler and record_shapes=True, and without CUDA graphs";

/// The calls of one operator with one shape; or where there is no shape, of one kernel.
struct TracedOperation {
  struct Attention {
    std::int64_t queries = 1, keys = 1, heads = 1, kv_heads = 1, head_dim = 1, value_dim = 1;
    bool is_causal = false;

    // NOLINTNEXTLINE(modernize-use-nullptr): clang-tidy 14 mistakes the 0 that it compares with.
    auto operator<=>(const Attention&) const = default;
  };

  Work work = Work::other;
  /// Empty where no operator launched it.
  std::string name{};
  /// That of its longest kernel.
  std::string kernel{};
  /// For a convolution, its implicit GEMM. Beside `attention`, only the batch and dtype count.
  std::optional<Gemm> gemm{};
  std::optional<Attention> attention{};
  /// A convolution's sizes, in words.
  std::string convolution{};
  bool has_bias = false, is_backward = false;
  /// Otherwise the trace has no strides, and the layout is a guess.
  bool knows_layout = true;

  std::int64_t calls = 0, kernels = 0;
  double total_ms = 0;
  /// Those of the calls that ran beside a collective.
  std::int64_t overlapped_calls = 0;
  double overlapped_ms = 0;

  [[nodiscard]] double call_ms() const { return total_ms / static_cast<double>(calls); }
  /// Of the calls that ran by themselves. Empty where none did.
  [[nodiscard]] std::optional<double> alone_ms() const {
    if (overlapped_calls == calls) return std::nullopt;
    return (total_ms - overlapped_ms) / static_cast<double>(calls - overlapped_calls);
  }
};

/// Times are from the first kernel's start.
struct TracedKernel {
  double start_us = 0, duration_us = 0;
  /// When the host had launched it. NaN where the trace does not say.
  double launched_us = NAN;
  std::uint32_t operation = 0;
  /// The host waited for the GPU just before.
  bool follows_wait = false;
};

struct Trace {
  std::string file{};
  std::optional<std::int64_t> rank{};
  /// Where a file has several GPUs or runs, which this is, such as `gpu 1`.
  std::string part{};
  /// Null where neither the file nor the options settle it, if the options allow that.
  std::shared_ptr<const Device> device{};
  std::vector<TracedOperation> operations{};
  /// By their starts. A summary has none.
  std::vector<TracedKernel> kernels{};
  /// Those that were launched before the trace began. They are in nothing else.
  std::int64_t stray_kernels = 0;
  /// Of the kernels that only reorder a convolution's tensors.
  double reordering_ms = 0;
};

namespace trace {

struct Summary {
  std::int64_t kernels = 0;
  /// Kernels overlap, so their sum can pass the span.
  double kernel_ms = 0;
  /// By Work.
  std::array<double, 5> work_ms{};
  /// Of GEMMs, attention and convolutions, those whose shapes are unknown.
  double shapeless_ms = 0;
  // Empty without the kernels' starts.
  std::optional<double> busy_ms{}, span_ms{};
  /// Of the idle time, that in which the next kernel had not been launched.
  std::optional<double> host_wait_ms{};

  [[nodiscard]] bool is_host_bound() const {
    return span_ms && 3 * host_wait_ms.value() > *span_ms;
  }
};

/// A GEMM or attention, beside the model.
struct Judged {
  /// Its place among the trace's.
  std::size_t operation = 0;
  Query query{};
  Prediction prediction{};
  /// One call, well aligned and with a good kernel, under the trace's own offset.
  double good_ms = 0;
  /// Over all calls. It is 0 for an ordinary one, which has no cause and no cure.
  double gain_ms = 0;
  std::string cause{}, cure{};
};

struct Forecast {
  Cluster cluster{};
  double kernel_ms = 0;
  Interval kernel_interval_ms{};
  std::optional<double> span_ms{};
  /// Over the span; or with none, over the kernels.
  std::optional<GpuPower> gpu_power{};
  std::optional<double> energy_j{}, usd{};
  Basis basis = Basis::specification;
  /// Types that the machine lacks, and what stands for each.
  std::vector<std::pair<Dtype, Dtype>> replaced{};
};

}  // namespace trace

struct TraceRequest {
  enum class Part : std::uint8_t { summary, operations, slow, all, limits };

  std::vector<std::string> paths{};
  /// For a file that does not name its GPU.
  std::optional<std::string> device{};
  /// Other GPUs. With limits and no targets, the traced one is the target.
  std::vector<std::string> targets{};
  /// Its links do not count.
  ClusterSettings cluster{};
  Part part = Part::summary;
  /// What a power limit may cost. Empty means 5.
  std::optional<double> most_slowdown_pct{};
};

/// Of one GPU in one file.
struct TraceResult {
  /// Without its kernels, which can be millions.
  Trace trace{};
  gemmcast::trace::Summary summary{};
  std::vector<std::string> remarks{};
  /// Unless only the summary was asked for.
  std::vector<gemmcast::trace::Judged> judged{};
  std::vector<gemmcast::trace::Forecast> forecasts{};
  /// Where they were asked for: each target, or else the traced GPU, at the limits that it accepts.
  std::vector<Limited<gemmcast::trace::Forecast>> limits{};
};

}  // namespace gemmcast
