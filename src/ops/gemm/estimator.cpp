#include "estimator.hpp"

#include <algorithm>
#include <cmath>

#include "ops/board.hpp"
#include "traffic.hpp"

namespace gemmcast::physics {

Estimator::Estimator(const Query& like, const Constants& constants)
    : m_constants(constants),
      m_scheduler(like, constants),
      m_math_nj_per_operation(math_nj_per_operation(like, constants)) {}

Estimate Estimator::estimate(const Query& query) const {
  const Constants& c = m_constants;
  Estimate result{.launch_ms = (c.launch_us + c.timer_us) * 1e-3,
                  .schedule = m_scheduler.schedule(query)};
  const DramTraffic dram = dram_traffic(query, c);
  const DramTraffic quantize = quantize_traffic(query, c);
  result.dram_ms = dram.time_ms;
  result.dram_bytes = dram.bytes + quantize.bytes;

  const double unhidden_misses = std::min(1.0, dram.bytes / query.gemm.compulsory_bytes()) /
                                 (1 + result.schedule.blocks / query.device->sm_count);
  const double charged_operations =
      std::lerp(query.gemm.operations(), result.schedule.padded_operations, c.padding_energy_share);
  run_on_board(query, c, m_math_nj_per_operation,
               {.serial_ms = quantize.time_ms,
                .core_cycles = result.schedule.cycles * (1 + c.miss_stall_cost * unhidden_misses),
                .operations = charged_operations,
                .least_ms = fastest_possible_ms(query)},
               result);
  return result;
}

double fastest_possible_ms(const Query& query) {
  const Gemm& gemm = query.gemm;
  return least_ms_for(query, gemm.operations(), gemm.compulsory_bytes(),
                      gemm.a_bytes() + gemm.b_bytes());
}

double roofline_ms(const Query& query) {
  return std::max(query.gemm.operations() / (peak_tflops(query) * 1e9),
                  query.gemm.compulsory_bytes() / (query.device->memory_gb_s * 1e6));
}

}  // namespace gemmcast::physics
