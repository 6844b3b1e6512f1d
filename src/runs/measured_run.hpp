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
  enum class Quantity : std::uint8_t { time, rate, power, memory };

  std::string_view column;
  Quantity quantity;
  /// It follows from a step's time alone, and so has that time's interval and its bound.
  bool is_of_step = false;
};

// The figures of each kind of run.
using RunFigures = std::span<const RunFigure>;
RunFigures network_figures();
RunFigures serving_figures();
RunFigures training_figures();

struct MeasuredRun {
  using Values = std::array<std::optional<double>, 5>;
  struct Predicted {
    Values values;
    double step_ms;
    std::optional<GpuPower> gpu_power{};
  };

  RunFigures figures{};
  Values measured{};
  Standing standing{};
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

/// The concurrency that a run's rate and times imply, by Little's law. A fit then need not search
/// for it at each step.
std::optional<double> measured_concurrency(const Serving& serving,
                                           const MeasuredRun::Values& measured);

/// Takes out the figures that cannot be right, and says whether any is left.
bool screen(MeasuredRun& run, Findings& findings);

}  // namespace gemmcast
