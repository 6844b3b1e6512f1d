#pragma once

#include "gemmcast/serving.hpp"
#include "program/costs.hpp"
#include "program/timeline.hpp"

namespace gemmcast {

/// What a replica's limits and memory let it run.
struct Admission {
  /// Requests under way, those of them that are in the batch, and the most that may be.
  double concurrency = 1, batch = 1, most_batch = HUGE_VAL;
  /// The most prompt tokens in a step.
  double chunk_tokens = HUGE_VAL;
};

/// How one replica's requests take turns, with its steps costed. Its answer for any overheads is
/// then quick.
class Schedule {
 public:
  /// A rate only says that requests come at random.
  Schedule(Costs& costs, const workload::Workload& workload, const Serving& serving,
           const Admission& admission);

  /// All but the start, the memory and the interval.
  [[nodiscard]] ServingPrediction predict(const Overheads& overheads) const;
  /// Of a decoding step's time for each token.
  [[nodiscard]] Standing standing() const;
  [[nodiscard]] const Program& prompt_step() const { return m_prompt; }

 private:
  struct Cycle;

  /// Of the decoding step and of the step with a prompt.
  using Passes = std::array<Pass, 2>;

  [[nodiscard]] PassCost decoding(PassCost pass) const;
  [[nodiscard]] PassCost shared(PassCost pass) const;
  [[nodiscard]] Cycle cycle_of(const Passes& passes, const Overheads& overheads,
                               const power::Slowdown& slowdown) const;
  [[nodiscard]] power::Activity activity_of(const Cycle& cycle) const;

  Serving m_serving;
  Admission m_admission;
  double m_layers = 1;
  /// In flight at once, over the attention groups and the pipeline's stages.
  double m_microbatches = 1;
  /// Of one microbatch: its steps with a prompt in one cycle, and those of one request.
  double m_prompt_steps = 1, m_own_steps = 1;
  double m_handover_ms = 0;
  Program m_decode, m_prompt;
  /// Under a rate, a decoding step at the 99th centile of the batch size.
  std::optional<Program> m_busiest;
};

/// The length of a decoding sequence, on average.
inline double mean_context(const Serving& serving) {
  return serving.input_tokens + serving.generated_tokens.value_or(serving.output_tokens / 2);
}

}  // namespace gemmcast
