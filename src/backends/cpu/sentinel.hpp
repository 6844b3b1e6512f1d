#pragma once

#include <deque>
#include <optional>

#include "measure/sensors.hpp"

namespace gemmcast::cpu {

class OpenBlas;

/// Notices what the operating system's accounts cannot: another tenant of the machine on the other
/// hardware thread of our core, or two of our virtual CPUs on one core. Either slows a GEMM by a
/// third or more, for up to seconds. It runs a fixed, short piece of arithmetic on each thread.
class Sentinel {
 public:
  /// `core_flops` is what one core is known to reach. The threads are OpenBLAS's where it is given.
  bool is_calm(int threads, const OpenBlas* blas, double core_flops);

 private:
  struct Sighting {
    double time_s;
    double flops;
  };

  measure::SteadyClock m_clock;
  /// The best rate of the last seconds is first; later ones follow, each slower.
  std::optional<std::deque<Sighting>> m_best;
};

}  // namespace gemmcast::cpu
