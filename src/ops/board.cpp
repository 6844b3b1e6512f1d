#include "board.hpp"

#include <algorithm>
#include <cmath>

#include "power/clocked_run.hpp"

namespace gemmcast::physics {
namespace {

constexpr double kReferenceProcessNm = 7;

double process_factor(const Query& query, const Constants& constants) {
  return std::pow(query.device->architecture.process_nm / kReferenceProcessNm,
                  constants.process_exponent);
}

Bound bound_of(const Estimate& estimate, const Query& query) {
  const Schedule& schedule = estimate.schedule;
  if (std::max(estimate.launch_ms, estimate.overhead_ms) >
      std::max(estimate.core_ms, estimate.dram_ms))
    return Bound::launch;
  if (estimate.dram_ms > estimate.core_ms) return Bound::memory;
  if (estimate.clock_mhz < 0.95 * query.clock_mhz()) return Bound::power;
  if (2 * schedule.blocks < query.device->sm_count ||
      schedule.waiting_cycles > std::max(schedule.math_cycles, schedule.load_cycles)) {
    return Bound::latency;
  }
  return schedule.load_cycles > schedule.math_cycles ? Bound::l2 : Bound::compute;
}

}  // namespace

double math_nj_per_operation(const Query& query, const Constants& constants) {
  const double width = sm_width(query);
  const double bytes_per_cycle = width * (engine_of(query) == Engine::tensor ? 2048 : 512);
  const double nj_per_cycle = constants.math_nj_per_cycle *
                              std::pow(width, constants.width_exponent) *
                              process_factor(query, constants);
  // Without tensor cores, 16-bit values are multiplied as fp32.
  const bool is_widened =
      engine_of(query) == Engine::vector && element_bytes(query.gemm.dtype) == 2;
  const double saving = !is_widened && query.gemm.dtype == Dtype::bf16 ? constants.bf16_saving : 0;
  return (1 - saving) * nj_per_cycle * (is_widened ? 4 : element_bytes(query.gemm.dtype)) /
         bytes_per_cycle;
}

void run_on_board(const Query& query, const Constants& constants, double math_nj_per_operation,
                  const Work& work, Estimate& estimate) {
  const Constants& c = constants;
  const double switching =
      query.operands == OperandValues::constant ? 1 - c.constant_operand_saving : 1;
  const power::ClockedRun run{
      .device = query.device.get(),
      .fixed_ms = estimate.launch_ms + work.serial_ms,
      .core_cycles = work.core_cycles,
      .dram_ms = estimate.dram_ms,
      .exposed_share = c.exposed_share,
      .dispatch_ms = c.dispatch_us * 1e-3,
      .draw = {.rest_w = query.device->idle_w,
               .leakage_share = c.leakage_share,
               .awake_w_per_mhz = c.awake_nj_per_cycle * query.device->sm_count * 1e-3,
               .core_energy_mj = switching * (work.operations * math_nj_per_operation * 1e-6 +
                                              estimate.schedule.l2_bytes * c.l2_pj_per_byte * 1e-9),
               .dram_energy_mj = estimate.dram_bytes * c.dram_pj_per_byte * 1e-9}};
  const double free_mhz = query.sm_clock_mhz.value_or(
      query.device->boost_mhz * std::lerp(1.0, query.device->boost_headroom, c.boost_share));

  // The limit holds an average, so a loop of short kernels is over before the clock has fallen.
  const double overshoot = c.limit_overshoot / (1 + run.runtime_ms(free_mhz) / c.limit_response_ms);
  estimate.clock_mhz = run.clock_within(query.limit_w() * (1 + overshoot), free_mhz);
  estimate.core_ms = run.core_ms(estimate.clock_mhz);
  estimate.runtime_ms = std::max(c.time_scale * run.runtime_ms(estimate.clock_mhz), work.least_ms);
  estimate.overhead_ms =
      c.timer_us * 1e-3 + run.runtime_ms(estimate.clock_mhz) - run.fed_ms(estimate.clock_mhz);
  estimate.unlimited_power_w = run.power_w(free_mhz);
  estimate.power_w = c.power_scale * std::min(estimate.unlimited_power_w, query.limit_w());
  estimate.bound = bound_of(estimate, query);
}

double least_ms_for(const Query& query, double operations, double bytes, double input_bytes) {
  const Device& device = *query.device;
  const double peak_ms = operations / (peak_tflops(query) * 1e9);
  if (device.is_cpu()) {
    // Its figures were measured, perhaps beside other jobs, so they bound it only loosely.
    return std::max(peak_ms * device.sm_count / cores_used(query) / 1.1,
                    (bytes - 2 * device.l2_bytes()) / (3e6 * device.memory_gb_s));
  }
  // Some makers quote tensor peaks up to 8% below the boost clock, so a lower clock is given that.
  const double clock_share =
      query.sm_clock_mhz ? *query.sm_clock_mhz / device.boost_mhz : device.boost_headroom;
  const double peak_share = clock_share > 1 ? clock_share : std::min(1.0, 1.09 * clock_share);
  double missed_bytes = bytes - device.l2_bytes();
  if (query.regime == Regime::cold) missed_bytes = std::max(missed_bytes, input_bytes);
  return std::max(peak_ms / peak_share, missed_bytes / (device.memory_gb_s * 1e6));
}

}  // namespace gemmcast::physics
