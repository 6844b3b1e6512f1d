#include "gemmcast/physics/estimator.hpp"

#include <algorithm>
#include <cmath>

#include "cpu.hpp"
#include "power.hpp"
#include "traffic.hpp"

namespace gemmcast::physics {
namespace {

constexpr double kReferenceProcessNm = 7;

double process_factor(const Query& query, const Constants& constants) {
  return std::pow(query.device->architecture.process_nm / kReferenceProcessNm,
                  constants.process_exponent);
}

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

double peak_ms(const Query& query) { return query.gemm.operations() / (peak_tflops(query) * 1e9); }

}  // namespace

Estimator::Estimator(const Query& like, const Constants& constants)
    : m_constants(constants),
      m_scheduler(like.device->is_cpu() ? std::nullopt : std::optional(Scheduler(like, constants))),
      m_math_nj_per_operation(math_nj_per_operation(like, constants)),
      m_awake_nj_per_cycle(constants.awake_nj_per_cycle * like.device->sm_count) {}

Estimate Estimator::estimate(const Query& query) const {
  const Constants& c = m_constants;
  if (!m_scheduler) {
    CpuConstants own{};
    for (const CpuConstantInfo& info : cpu_constant_infos()) own.*info.member = c.*info.slot;
    return estimate_on_cpu(query, own);
  }
  Estimate result{.launch_ms = (c.launch_us + c.timer_us) * 1e-3,
                  .schedule = m_scheduler->schedule(query)};
  const DramTraffic dram = dram_traffic(query, c);
  const DramTraffic quantize = quantize_traffic(query, c);
  result.dram_ms = dram.time_ms;
  result.dram_bytes = dram.bytes + quantize.bytes;

  const double unhidden_misses = std::min(1.0, dram.bytes / query.gemm.compulsory_bytes()) /
                                 (1 + result.schedule.blocks / query.device->sm_count);
  const double charged_operations =
      std::lerp(query.gemm.operations(), result.schedule.padded_operations, c.padding_energy_share);
  const double switching =
      query.operands == OperandValues::constant ? 1 - c.constant_operand_saving : 1;
  const ClockedRun run{
      .device = query.device.get(),
      .fixed_ms = result.launch_ms + quantize.time_ms,
      .core_cycles = result.schedule.cycles * (1 + c.miss_stall_cost * unhidden_misses),
      .dram_ms = dram.time_ms,
      .exposed_share = c.exposed_share,
      .core_energy_mj = switching * (charged_operations * m_math_nj_per_operation * 1e-6 +
                                     result.schedule.l2_bytes * c.l2_pj_per_byte * 1e-9),
      .awake_w_per_mhz = m_awake_nj_per_cycle * 1e-3,
      .dram_energy_mj = result.dram_bytes * c.dram_pj_per_byte * 1e-9,
      .dispatch_ms = c.dispatch_us * 1e-3,
      .leakage_share = c.leakage_share};
  const double free_mhz = query.sm_clock_mhz.value_or(
      query.device->boost_mhz * std::lerp(1.0, query.device->boost_headroom, c.boost_share));

  // The limit holds an average, so a loop of short kernels is over before the clock has fallen.
  const double overshoot = c.limit_overshoot / (1 + run.runtime_ms(free_mhz) / c.limit_response_ms);
  result.clock_mhz = run.clock_within(query.limit_w() * (1 + overshoot), free_mhz);
  result.core_ms = run.core_ms(result.clock_mhz);
  result.runtime_ms =
      std::max(c.time_scale * run.runtime_ms(result.clock_mhz), fastest_possible_ms(query));
  result.overhead_ms =
      c.timer_us * 1e-3 + run.runtime_ms(result.clock_mhz) - run.fed_ms(result.clock_mhz);
  result.unlimited_power_w = run.power_w(free_mhz);
  result.power_w = c.power_scale * std::min(result.unlimited_power_w, query.limit_w());
  result.bound = bound_of(result, query);
  return result;
}

Estimate estimate(const Query& query) {
  return Estimator(query, starting_constants(query)).estimate(query);
}

double fastest_possible_ms(const Query& query) {
  const Device& device = *query.device;
  if (device.is_cpu()) {
    // Its figures were measured, perhaps beside other jobs, so they bound it only loosely.
    return std::max(
        peak_ms(query) * device.sm_count / cores_used(query) / 1.1,
        (query.gemm.compulsory_bytes() - 2 * device.l2_bytes()) / (3e6 * device.memory_gb_s));
  }
  // Some makers quote tensor peaks up to 8% below the boost clock, so a lower clock is given that.
  const double clock_share =
      query.sm_clock_mhz ? *query.sm_clock_mhz / device.boost_mhz : device.boost_headroom;
  const double peak_share = clock_share > 1 ? clock_share : std::min(1.0, 1.09 * clock_share);
  double bytes = query.gemm.compulsory_bytes() - device.l2_bytes();
  if (query.regime == Regime::cold)
    bytes = std::max(bytes, query.gemm.a_bytes() + query.gemm.b_bytes());
  return std::max(peak_ms(query) / peak_share, bytes / (device.memory_gb_s * 1e6));
}

double roofline_ms(const Query& query) {
  return std::max(peak_ms(query),
                  query.gemm.compulsory_bytes() / (query.device->memory_gb_s * 1e6));
}

}  // namespace gemmcast::physics
