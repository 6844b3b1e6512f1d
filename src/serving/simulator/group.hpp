#pragma once

#include <vector>

#include "prefix_cache.hpp"
#include "serving/engines/scheduling.hpp"
#include "step_times.hpp"

namespace gemmcast::simulator {

/// A request on its way through a server.
struct Sequence {
  /// Among those that were sent.
  std::size_t ordinal = 0;
  double input_tokens = 1, output_tokens = 1;
  Prefix prefix{};
  /// When it was sent, and when a scheduler can first see it.
  double sent_ms = 0, ready_ms = 0;
  /// Empty until its first token is out.
  std::optional<double> first_token_ms{};
  /// Before it was last admitted.
  double generated = 0;
};

/// What a replica does with a request.
enum class Role : std::uint8_t { both, prefill, decode };

/// All that the replicas of one pool share.
struct Pool {
  StepTimes& times;
  /// What one sequence of that length keeps on a GPU.
  Grid& sequence_bytes;
  engines::Scheduling scheduling{};
  Role role = Role::both;
  std::size_t replicas = 1, groups = 1;
  /// One batch runs from start to end.
  bool is_static = false;
  // Of one attention group. A step's tokens are those of all its microbatches.
  double max_batch = 1, step_tokens = 1, cache_bytes = 0;
  /// Of a sequence in a step: those that are computed, and those that are kept.
  double queries = 1, tokens_per_step = 1;
  /// Of a prompt without hashes.
  double prefix_hit_share = 0;
  double block_tokens = 0;
};

/// The requests that one attention group runs, and their paged cache.
class Group {
 public:
  struct Running {
    Sequence sequence;
    /// In which it has yet to decode, as of its admission.
    double steps = 0;
    /// Its own, beside the blocks that it pins: now or at `first_step`, and more in each step.
    double bytes = 0, growth_bytes = 0;
    /// Of a prompt.
    double computed_tokens = 0;
    /// By the group's count of decoding steps.
    double first_step = 0;
  };

  /// The pool must outlive it.
  explicit Group(const Pool& pool);

  [[nodiscard]] std::size_t size() const { return m_prompts.size() + m_decoding.size(); }

  /// As any group of the pool would run it.
  [[nodiscard]] Running placed(const Sequence& sequence) const;
  /// Takes out the newest request, if the cache cannot grow by another step.
  std::optional<Sequence> preempt();
  /// Begins a step, with the prompts that are under way.
  void begin_step(Batch& batch);
  /// Into the step that has begun. An empty group takes any request.
  [[nodiscard]] bool has_room(const Running& running) const;
  /// Gives the tokens that the prefix cache held.
  double admit(Running running, Batch& batch);
  /// Adds the sequences that decode, and gives the most such steps before anything changes.
  double close_step(Batch& batch);
  /// The steps were as the last one that was closed, and the first of them ended at `first_ms`.
  /// Gives the most bytes that the cache held.
  double finish_steps(double steps, double first_ms, std::vector<Sequence>& finished);

 private:
  /// The heap's order.
  struct Turn {
    double last_step;
    std::size_t ordinal, slot;
    bool operator<(const Turn& other) const { return last_step > other.last_step; }
  };

  [[nodiscard]] double used_bytes() const;
  [[nodiscard]] double paged_bytes(double tokens) const;
  [[nodiscard]] double steps_left(const Sequence& sequence) const;
  void schedule_chunk(Running& prompt, Batch& batch);
  void start_decoding(Running running);
  Sequence stop_decoding(std::size_t slot);
  void release(const Running& running, double grown_steps);

  const Pool& m_pool;
  double m_block_bytes;
  std::vector<Running> m_prompts;
  /// A heap over the slots, with the next to finish on top.
  std::vector<Turn> m_decoding;
  std::vector<Running> m_slots;
  std::vector<std::size_t> m_free_slots;
  /// Those that came from a prefill pool, and have yet to return a token.
  std::vector<std::size_t> m_handed_over;
  PrefixCache m_prefixes;
  double m_steps = 0, m_keys = 0, m_own_bytes = 0, m_growth_bytes = 0;
  // Of the step that has begun.
  double m_tokens_left = 0;
  bool m_decodes = false;
};

}  // namespace gemmcast::simulator
