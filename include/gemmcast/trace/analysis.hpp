#pragma once

// What a trace says, and what another GPU would make of it. See docs/traces.md.

#include "gemmcast/importers/trace.hpp"
#include "gemmcast/system/plans.hpp"

namespace gemmcast::trace {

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

Summary summarise(const Trace& trace);

/// What a user should know of the trace as a whole, in sentences.
std::vector<std::string> remarks_on(const Trace& trace, const Summary& summary);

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

/// In the order of the trace's operations.
std::vector<Judged> judge(Predictor& predictor, const Trace& trace);

struct Forecast {
  system::Machine machine{};
  double kernel_ms = 0;
  Interval kernel_interval_ms{};
  std::optional<double> span_ms{};
  /// Over the span; or with none, over the kernels.
  std::optional<double> energy_j{}, usd{};
  Basis basis = Basis::specification;
  /// Types that the machine lacks, and what stands for each.
  std::vector<std::pair<Dtype, Dtype>> replaced{};
};

Forecast forecast(Predictor& predictor, const Trace& trace, const system::Machine& machine);

}  // namespace gemmcast::trace
