#pragma once

#include "task_costs.hpp"

namespace gemmcast::system {

/// One step's time on one GPU, in parts.
struct Timeline {
  double compute_ms = 0, host_wait_ms = 0, communication_ms = 0, idle_ms = 0;
  /// Of one GPU; empty where power is unknown.
  std::optional<double> energy_j{};

  [[nodiscard]] double total_ms() const {
    return compute_ms + host_wait_ms + communication_ms + idle_ms;
  }
};

/// `topology` may be null for a program on one GPU.
Timeline timeline_of(const Program& program, const Rates& rates, const Topology* topology,
                     const StackConstants& stack, const ServerConstants& server);

/// On one GPU, of all jobs.
double memory_bytes(const Program& program, const Device& device);

/// The CUDA context and the libraries' workspaces.
inline constexpr double kContextBytes = 0.6 * 0x1p30;

}  // namespace gemmcast::system
