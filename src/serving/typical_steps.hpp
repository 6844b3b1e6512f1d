#pragma once

#include "simulator/replica.hpp"

namespace gemmcast {

/// A pool's run as two steps of its mean sizes: one that only decodes, and one with a prompt. A
/// board has one clock for the whole run, so these decide its power.
class TypicalSteps {
 public:
  struct Timed {
    simulator::Pace pace;
    StepTime decode;
    double prompt_ms;
    std::optional<GpuPower> gpu_power;
  };

  /// What was simulated, and under which conditions.
  struct Run {
    const simulator::Tally& tally;
    /// Of all the pool's replicas together.
    double replica_ms;
    simulator::Passes passes;
    const Overheads& overheads;
    simulator::Pace pace;
  };

  TypicalSteps(Costs& costs, const workload::Workload& workload, const Serving& serving,
               const Run& run);

  /// The same steps under any overheads, at the clock that the board then settles on.
  [[nodiscard]] Timed at(const Overheads& overheads) const;
  /// Of a decoding step's time for each token.
  [[nodiscard]] const Standing& standing() const { return m_standing; }

 private:
  struct Kind {
    /// Of one microbatch.
    Program program{};
    /// The run's time over that of one pass; and the passes that one GPU computed whole.
    double spans = 0, passes = 0;
  };

  Kind m_decode, m_prompt;
  double m_duty;
  Standing m_standing;
};

}  // namespace gemmcast
