#pragma once

#include <functional>

#include "learn/family.hpp"

namespace gemmcast::ops {

/// The smallest GEMMs all take about one launch, and there the trees' noise is larger than the
/// work. This holds such answers in a band that rises with the work, so that they stay in order.
class LaunchFloor {
 public:
  /// `corrected_ms` is the model's answer before this is applied.
  LaunchFloor(const Query& like, const learn::Physics& estimator,
              const std::function<double(const Query&)>& corrected_ms);

  [[nodiscard]] double apply(double runtime_ms, const Query& query,
                             const physics::Estimate& estimate) const;

 private:
  double m_floor_ms = 0;
  double m_rise_ms_per_doubling = 0;
  /// The physical estimate for a GEMM of one element.
  double m_empty_ms = 0;
};

}  // namespace gemmcast::ops
