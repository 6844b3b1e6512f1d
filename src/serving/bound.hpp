#pragma once

#include "started_pool.hpp"

namespace gemmcast {

/// The most that a replica could do, from the work that its mean request needs: no queue forms,
/// and every step is as full as it should be. A search simulates only what this does not rule out.
class WorkBound {
 public:
  struct Point {
    double rate_per_s;
    /// With no prompt in any step, and with the prompts spread evenly over them.
    double least_tpot_ms, even_tpot_ms;
  };

  /// The pool must outlive it.
  explicit WorkBound(StartedPool& pool);

  /// With so many requests decoding.
  Point at(double batch);
  /// Of a prompt on an idle replica.
  double least_ttft_ms();
  /// The largest batch, up to `most`, that could be within the targets; or else 0.
  double most_batch(const Targets& targets, double most);
  /// 0 where a request alone misses a target.
  double most_rate_per_s(const Targets& targets);

 private:
  /// Of a step in which the groups share the sequences, and each has so many tokens of prompts.
  double step_ms(double batch, double prompt_tokens);

  StartedPool& m_pool;
  const Serving& m_serving = m_pool.serving();
  double m_groups = real(m_serving.layout.attention_data);
  double m_context_tokens;
  /// Of a request: the tokens of its prompt that are computed, and its decoding steps.
  double m_fresh_tokens, m_steps;
};

}  // namespace gemmcast
