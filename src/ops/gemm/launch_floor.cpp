#include "launch_floor.hpp"

#include <algorithm>
#include <cmath>
#include <vector>

#include "learn/statistics.hpp"

namespace gemmcast::ops {

LaunchFloor::LaunchFloor(const Query& like, const learn::Physics& estimator,
                         const std::function<double(const Query&)>& corrected_ms) {
  // Only what the whole context shares, so that the floor does not depend on which query came
  // first.
  Query probe{.gemm = {.batch = std::min<std::int64_t>(like.gemm.batch, 2),
                       .dtype = like.gemm.dtype,
                       .weights = like.gemm.weights,
                       .accumulator = like.gemm.accumulator},
              .device = like.device,
              .regime = like.regime};
  probe.kernel = {.family = like.kernel.family,
                  .simt_only = like.kernel.simt_only,
                  .thread_per_output = like.kernel.thread_per_output,
                  .quantizes_input = like.kernel.quantizes_input};
  m_empty_ms = estimator.estimate(probe).runtime_ms;
  m_rise_ms_per_doubling = 0.004 * std::min(m_empty_ms, 0.003);

  std::vector<double> floors_ms;
  for (const std::int64_t m : {1, 8, 64}) {
    for (const std::int64_t edge : {32, 64, 128}) {
      std::tie(probe.gemm.m, probe.gemm.n, probe.gemm.k) = std::tie(m, edge, edge);
      floors_ms.push_back(corrected_ms(probe) -
                          m_rise_ms_per_doubling * std::log2(probe.gemm.operations()));
    }
  }
  m_floor_ms = std::max(learn::quantile(floors_ms, 0.25), 0.1 * m_empty_ms);
}

double LaunchFloor::apply(double runtime_ms, const Query& query,
                          const physics::Estimate& estimate) const {
  // An engine's dispatch takes another path, and another time, from shape to shape.
  if (query.engine) return runtime_ms;
  const double least_ms = m_floor_ms + m_rise_ms_per_doubling * std::log2(query.gemm.operations());
  // The band is as wide as 64 times the work raises it, and opens quickly once work shows.
  const double work_ms = std::max(0.0, estimate.runtime_ms - m_empty_ms);
  const double most_ms =
      least_ms + 6 * m_rise_ms_per_doubling + work_ms * (3 + 30 * work_ms / m_empty_ms);
  return std::clamp(runtime_ms, least_ms + 0.35 * std::min(work_ms, m_empty_ms), most_ms);
}

}  // namespace gemmcast::ops
