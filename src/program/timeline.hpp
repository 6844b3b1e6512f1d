#pragma once

// From a costed program and its software's overheads to time and power.

#include "program.hpp"

namespace gemmcast {

/// Of all of a task's instances.
double task_ms(const Task& task, const Program& program, const Overheads& overheads,
               const power::Slowdown& slowdown = {});

/// What launches a pass's kernels, and samples its tokens.
struct Host {
  Software::Kind software = Software::Kind::eager;
  double kernels = 0;

  /// How long the device waits for it, in a pass that keeps the device busy for `device_ms`.
  [[nodiscard]] double wait_ms(Phase phase, double sampled_sequences, double device_ms,
                               const Overheads& overheads) const;
};

/// One microbatch's way through all stages.
struct PassCost {
  StepTime time{};
  // Parts of its computing.
  double backward_ms = 0, head_ms = 0;
  /// How long it would take with the SMs, or else the memory bandwidth, wholly busy.
  double saturated_ms = 0;
  power::Activity activity{};
};

/// That cost at any clock.
class Pass {
 public:
  /// Both must outlive it.
  Pass(const Program& program, const Overheads& overheads);
  [[nodiscard]] PassCost at(const power::Slowdown& slowdown) const;

 private:
  const Program& m_program;
  const Overheads& m_overheads;
  /// The kernels' times, as the cores bound them and as memory does.
  PassCost m_core, m_stream;
  Host m_host;
};

struct Powered {
  power::Slowdown slowdown{};
  /// Empty for a CPU that was never metered.
  std::optional<GpuPower> gpu_power{};
};

/// Of the program's board, under a job that does so much at each slowdown.
Powered powered(const Program& program, const Overheads& overheads,
                const std::function<power::Activity(const power::Slowdown&)>& activity_at);

/// All of a step's microbatches, on one GPU.
struct Timeline {
  StepTime time{};
  Powered powered{};
  /// Of the peak rate, without what is computed again.
  double peak_share = 0;
};

Timeline timeline_of(const Program& program, const Overheads& overheads);

}  // namespace gemmcast
