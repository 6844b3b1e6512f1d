#pragma once

#include <optional>

#include "gemmcast/core/prediction.hpp"
#include "gemmcast/core/query.hpp"
#include "gemmcast/physics/constants.hpp"
#include "gemmcast/physics/tiling.hpp"

namespace gemmcast::physics {

/// The physical model's answer, with its working.
struct Estimate {
  double runtime_ms = 0;
  double power_w = 0;
  /// The clock that the power limit leaves.
  double clock_mhz = 0;
  /// What the kernel would draw if there were no limit.
  double unlimited_power_w = 0;
  double launch_ms = 0;
  double core_ms = 0;
  double dram_ms = 0;
  double dram_bytes = 0;
  Schedule schedule{};
  Bound bound = Bound::launch;
  /// Of the runtime, what the timer and the wait for the host add.
  double overhead_ms = 0;
};

/// The physical model for one device, dtype, regime and kind of kernel. See docs/model.md.
class Estimator {
 public:
  Estimator(const Query& like, const Constants& constants);

  /// The query may differ from `like` in sizes, layout, beta, tile, limit and clock.
  [[nodiscard]] Estimate estimate(const Query& query) const;

 private:
  Constants m_constants;
  /// Empty for a CPU.
  std::optional<Scheduler> m_scheduler;
  double m_math_nj_per_operation;
};

/// An estimate from the specification alone.
Estimate estimate(const Query& query);

/// A time that the device cannot beat: its peak rate, and its bandwidth on what L2 cannot hold.
double fastest_possible_ms(const Query& query);

/// The textbook roofline: the longer of operations at the peak and bytes at the bandwidth.
double roofline_ms(const Query& query);

}  // namespace gemmcast::physics
