#pragma once

// What any kernel's work comes to on a board, with its clock and its power limit.

#include "ops/gemm/estimator.hpp"

namespace gemmcast::physics {

struct Work {
  /// What follows the launch, and does not depend on the clock.
  double serial_ms = 0;
  /// On the busiest SM.
  double core_cycles = 0;
  /// As many as draw the same energy.
  double operations = 0;
  /// A time that the device cannot beat.
  double least_ms = 0;
};

double math_nj_per_operation(const Query& like, const Constants& constants);

/// Completes an estimate that has its launch, its schedule and its DRAM traffic.
void run_on_board(const Query& query, const Constants& constants, double math_nj_per_operation,
                  const Work& work, Estimate& estimate);

/// The longer of the operations at the peak rate, and what L2 cannot hold at the bandwidth. A cold
/// run reads all of `input_bytes`.
double least_ms_for(const Query& query, double operations, double bytes, double input_bytes);

}  // namespace gemmcast::physics
