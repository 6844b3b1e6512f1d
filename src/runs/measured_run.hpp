#pragma once

// A measured run of a whole job: a row like any other, whose lab has overheads of its own.

#include "gemmcast/network.hpp"
#include "gemmcast/serving.hpp"
#include "gemmcast/training.hpp"
#include "learn/screening.hpp"
#include "program/costs.hpp"

namespace gemmcast {

/// A measured column.
struct RunFigure {
  /// A tail is scored and not fitted, as stalls that no constant stands for often decide it.
  enum class Quantity : std::uint8_t { time, rate, power, memory, tail, tokens };

  std::string_view column;
  Quantity quantity;
  /// It follows from a step's time alone, and so has that time's interval and its bound.
  bool is_of_step = false;
  /// It is fitted only where that one was not measured.
  std::string_view stands_in_for{};
};

// The figures of each kind of run.
using RunFigures = std::span<const RunFigure>;
RunFigures network_figures();
RunFigures serving_figures();
RunFigures training_figures();

struct MeasuredRun {
  using Values = std::array<std::optional<double>, 9>;
  struct Predicted {
    Values values;
    double step_ms;
    std::optional<GpuPower> gpu_power{};
  };

  RunFigures figures{};
  Values measured{};
  Standing standing{};
  /// A server's is exact under the model that it was made with, and near that under others.
  std::function<Predicted(const Overheads&)> predict{};
  /// `file:line`.
  std::string location{};
  /// For the built-in overheads: who measured it, and how far that lab may be from a typical one.
  std::uint32_t lab = 0;
  double lab_spread = 1;

  /// log(measured / predicted) of a step's time. Empty where no figure gives that.
  [[nodiscard]] std::optional<double> step_log_error(const Predicted& predicted) const;
  [[nodiscard]] std::optional<double> power_log_error(const Predicted& predicted) const;
};

// Each throws InputError for a job that makes no sense.
MeasuredRun measured_run(Costs& costs, const workload::Workload& workload, const NetworkJob& job);
/// Of the tokens that follow the prompt, in place of one step.
MeasuredRun measured_generation(Costs& costs, const workload::Workload& workload,
                                const NetworkJob& job);
MeasuredRun measured_run(Costs& costs, const workload::Workload& workload, const Serving& serving);
MeasuredRun measured_run(Costs& costs, const workload::Workload& workload,
                         const Training& training);

/// Takes out the figures that cannot be right, and says whether any is left.
bool screen(MeasuredRun& run, Findings& findings);

}  // namespace gemmcast
