#pragma once

// From a costed program and its software's overheads to time and power.

#include "program.hpp"

namespace gemmcast {

/// Of all of a task's instances.
double task_ms(const Task& task, const Program& program, const Overheads& overheads);

/// One microbatch's way through all stages.
struct PassCost {
  StepTime time{};
  // Parts of its computing.
  double backward_ms = 0, head_ms = 0;
  /// Above idle.
  double energy_mj = 0;
  /// How long it would take with the SMs, or else the memory bandwidth, wholly busy.
  double saturated_ms = 0;
};

PassCost pass_cost(const Program& program, const Overheads& overheads);

/// A board's mean over a span, in `busy_ms` of which kernels take `energy_mj` above idle. Empty
/// where power is unknown.
std::optional<double> mean_power_w(const Rates& rates, const Overheads& overheads, double energy_mj,
                                   double busy_ms, double span_ms);

/// All of a step's microbatches, on one GPU.
struct Timeline {
  StepTime time{};
  std::optional<double> power_w{};
  /// Of the peak rate, without what is computed again.
  double peak_share = 0;
};

Timeline timeline_of(const Program& program, const Overheads& overheads);

}  // namespace gemmcast
