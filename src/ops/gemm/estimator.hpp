#pragma once

#include <optional>

#include "constants.hpp"
#include "gemmcast/prediction.hpp"
#include "gemmcast/query.hpp"
#include "tiling.hpp"

namespace gemmcast::physics {

/// The physical model for one device, dtype, regime and kind of kernel. See docs/model.md.
class Estimator {
 public:
  Estimator(const Query& like, const Constants& constants);

  /// The query may differ from `like` in sizes, layout, beta, tile, limit and clock.
  [[nodiscard]] Estimate estimate(const Query& query) const;

 private:
  Constants m_constants;
  Scheduler m_scheduler;
  double m_math_nj_per_operation;
};

/// A time that the device cannot beat: its peak rate, and its bandwidth on what L2 cannot hold.
double fastest_possible_ms(const Query& query);

/// The textbook roofline: the longer of operations at the peak and bytes at the bandwidth.
double roofline_ms(const Query& query);

}  // namespace gemmcast::physics
