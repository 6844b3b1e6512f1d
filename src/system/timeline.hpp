#pragma once

#include "task_costs.hpp"

namespace gemmcast::system {

/// One step's time on one GPU, in parts.
struct Timeline {
  double compute_ms = 0, host_wait_ms = 0, communication_ms = 0, idle_ms = 0;
  /// Of one GPU; empty where power is unknown.
  std::optional<double> energy_j{};
  /// The computing, in parts.
  ByWork work_ms{};
  double optimizer_ms = 0;

  [[nodiscard]] double total_ms() const {
    return compute_ms + host_wait_ms + communication_ms + idle_ms;
  }
};

/// What a framework makes of each kind of work, against the stack's constants.
struct Habits {
  ByWork work{1, 1, 1, 1};
  /// Of the exchanges that the tasks wait for, of those that route tokens, and of those between
  /// copies.
  double waited = 1, routing = 1, copies = 1;
};

/// What one microbatch waits for, through all stages.
double waited_exchange_ms(const Program& program, const Topology* topology,
                          const ServerConstants& server, const Habits& habits = {});

/// `topology` may be null for a program on one GPU.
Timeline timeline_of(const Program& program, const Rates& rates, const Topology* topology,
                     const StackConstants& stack, const ServerConstants& server,
                     const Habits& habits = {});

}  // namespace gemmcast::system
