#pragma once

#include "gemmcast/serving.hpp"
#include "grid.hpp"
#include "program/costs.hpp"
#include "program/timeline.hpp"

namespace gemmcast::simulator {

/// What one attention group runs in a step, over all its microbatches.
struct Batch {
  /// The sequences that decode, and their lengths together.
  double decoding = 0, keys = 0;
  /// Chunks of prompts: their number and tokens, and what their attention takes.
  double chunks = 0, chunk_tokens = 0, chunks_attention_ms = 0;
};

/// How much longer steps take than on a free board of their own.
struct Pace {
  power::Slowdown slowdown{};
  /// Further, of those that only decode and of those with a prompt.
  double decode = 1, prompt = 1;

  bool operator==(const Pace&) const = default;
};

/// How a step is cut up.
struct Passes {
  /// Of prompts, in one pass.
  double chunk_tokens;
  /// In flight at once.
  double microbatches;
};

/// A model's operations, by what their time follows.
struct StepParts {
  explicit StepParts(const workload::Workload& whole);

  workload::Workload attention, experts, head, rest;
};

/// The time of any step of one replica, from tables that the usual pipeline fills as they are read.
class StepTimes {
 public:
  /// `costs`, `parts` and `serving` must outlive it.
  StepTimes(Costs& costs, const StepParts& parts, const Serving& serving, const Passes& passes,
            const Overheads& overheads, const Pace& pace = {});
  StepTimes(const StepTimes&) = delete;
  StepTimes& operator=(const StepTimes&) = delete;
  ~StepTimes() = default;

  [[nodiscard]] const Pace& pace() const { return m_pace; }
  /// Adds so many tokens of a prompt, which follow `past` others.
  void add_chunk(Batch& batch, double tokens, double past);
  /// The attention groups go in lockstep, and share the experts.
  double step_ms(std::span<const Batch> groups);
  /// To send a prompt's cache to another replica.
  double handover_ms(double tokens) { return m_overheads.handover_ms + m_handover_ms.at(tokens); }

 private:
  [[nodiscard]] double device_ms(const workload::Workload& part, const Sequences& alike) const;
  [[nodiscard]] double cache_transfer_ms(double tokens) const;
  double drafts_ms(double sequences, double mean_keys, double all_sequences);

  Costs& m_costs;
  const StepParts& m_parts;
  const Serving& m_serving;
  Overheads m_overheads;
  Pace m_pace;
  double m_chunk_tokens, m_microbatches;
  double m_drafts = real(m_serving.draft_tokens.value_or(0));
  double m_largest_share;
  Host m_host;
  /// By a group's tokens, by those that are sampled, and by its sequences' recurrent states.
  Grid m_tokens_ms, m_head_ms, m_states_ms;
  /// By the tokens of all groups.
  Grid m_experts_ms;
  /// By sequences and their mean length; and by a chunk's tokens and one more than those before it.
  Grid2 m_decode_ms, m_chunk_ms;
  Grid m_handover_ms;
};

/// The tokens that a sequence gains in a step, on average.
double tokens_per_step(const Serving& serving);

}  // namespace gemmcast::simulator
