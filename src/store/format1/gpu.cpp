#include "ops/gemm/estimator.hpp"
#include "physics.hpp"

namespace gemmcast::format1 {
namespace {

using physics::Engine;
using physics::engine_of;
using physics::sm_width;

Constants constants_at_start(const Query& query) {
  const Architecture& chip = query.device->architecture;
  const bool is_tensor = engine_of(query) == Engine::tensor;
  const bool is_async = is_tensor && chip.has_async_pipeline && query.kernel.family != "triton";
  const bool fills_issue_slots = !is_tensor && query.gemm.dtype != Dtype::fp64 &&
                                 chip.warp_size == 32 && !chip.tensor_core_dtypes.empty() &&
                                 sm_width(query) > 1.9;
  Constants constants{
      .launch_us = 2,
      .quantize_launch_us = 2.5,
      .quantize_bandwidth_share = 0.6,
      .math_efficiency = fills_issue_slots ? 0.82 : 0.97,
      .small_tile_cost = is_async    ? 0.1
                         : is_tensor ? 0.3
                                     : 0.15,
      .step_cycles = is_async    ? 60.0
                     : is_tensor ? 150.0
                                 : 30.0,
      .block_cycles = 1000,
      .sm_bytes_per_cycle = 150,
      .l2_bytes_per_cycle = 200,
      .store_bytes_per_cycle = is_tensor ? 8.0 : 30.0,
      .store_burst_cost = 0.15,
      .store_burst_kept = 0.4,
      .bandwidth_exponent = 0.6,
      .beta_cost = 1,
      .last_wave_cost = is_async ? 0.3 : 0.75,
      .split_k_us = 3,
      .most_split_k = 32,
      .gemv_step_share = 1,
      .default_tile_pull = query.gemm.dtype == Dtype::fp64 ? 0.002 : 0.05,
      .a_column_major_cost = 1,
      .b_row_major_cost = 1,
      .misaligned_math_cost = is_tensor ? 0.5 : 0.02,
      .misaligned_load_cost = is_tensor ? 1.0 : 0.1,
      .misaligned_store_cost = is_tensor ? 1.0 : 0.2,
      .exposed_share = 0.3,
      .miss_stall_cost = 0.15,
      .dram_efficiency = 0.87,
      .dram_latency_us = 1,
      .dram_write_cost = 1,
      .dram_reread_cost = 1,
      .l2_panel_share = 0.5,
      .l2_output_weight = 0.2,
      .l2_sharpness = chip.l2_partitions > 1 ? 6.0 : 25.0,
      .l2_resident_share = chip.l2_partitions > 1 ? 0.2 : 0.18,
      .math_nj_per_cycle = is_tensor ? 2.7 : 2.0,
      .padding_energy_share = is_tensor ? 0.3 : 0.7,
      .width_exponent = 0.5,
      .process_exponent = is_tensor ? 0.2 : 0.7,
      .awake_nj_per_cycle = 0.25,
      .l2_pj_per_byte = 5,
      .dram_pj_per_byte = chip.has_gddr ? 100.0 : 50.0,
      .limit_overshoot = 0.4,
      .limit_response_ms = 1,
  };
  if (query.regime == Regime::sustained) constants.limit_overshoot = 0.05;
  if (query.regime == Regime::cold) {
    constants.launch_us = 2.5;
    constants.l2_resident_share = 0.01;
  } else if (query.regime != Regime::sustained && timer_of(query) != Timer::loop) {
    constants.l2_resident_share *= 3.5;
  }
  if (query.kernel.thread_per_output) constants.math_efficiency = 0.15;
  return constants;
}

struct DramTraffic {
  double bytes = 0, time_ms = 0;
};

double streaming_ms(const Device& device, double bytes, double efficiency) {
  return bytes / (device.memory_gb_s * 1e6 * efficiency);
}

DramTraffic dram_traffic(const Query& query, const Constants& constants) {
  const Gemm& gemm = query.gemm;
  const Device& device = *query.device;
  const double l2_bytes = device.l2_bytes() / device.architecture.l2_partitions;
  const double held_bytes =
      gemm.a_bytes() + gemm.b_bytes() + constants.l2_output_weight * gemm.c_bytes();
  const double missed =
      overflow_share(held_bytes, constants.l2_resident_share * l2_bytes, constants.l2_sharpness);
  const double square_edge = std::sqrt(device.sm_count * 128.0 * 256.0);
  const double reread_bytes =
      gemm.a_bytes() * std::max(0.0, static_cast<double>(gemm.n) / square_edge - 1) +
      gemm.b_bytes() * std::max(0.0, static_cast<double>(gemm.m) / square_edge - 1);
  const double smaller_operand_bytes =
      std::min(gemm.a_bytes(), gemm.b_bytes()) / static_cast<double>(gemm.batch);
  const double evicted =
      overflow_share(smaller_operand_bytes, constants.l2_panel_share * l2_bytes, 3);

  const double bytes =
      missed * (gemm.compulsory_bytes() + (constants.dram_write_cost - 1) * gemm.c_bytes()) +
      evicted * constants.dram_reread_cost * reread_bytes;
  return {bytes, streaming_ms(device, bytes, constants.dram_efficiency) +
                     missed * constants.dram_latency_us * 1e-3};
}

DramTraffic quantize_traffic(const Query& query, const Constants& constants) {
  if (!query.kernel.quantizes_input) return {};
  const double bytes = query.gemm.a_bytes() * (1 + 2 / element_bytes(query.gemm.dtype));
  return {bytes, constants.quantize_launch_us * 1e-3 +
                     streaming_ms(*query.device, bytes, constants.quantize_bandwidth_share)};
}

double clock_within(const Device& device, double limit_w, double free_mhz, const auto& power_w) {
  double high_mhz = free_mhz;
  double high_excess_w = power_w(high_mhz) - limit_w;
  if (high_excess_w <= 0) return high_mhz;
  double low_mhz = 0;
  double low_excess_w = device.idle_w - limit_w;
  double clock_mhz = high_mhz;
  int last_side = 0;
  for (int step = 0; step < 40; ++step) {
    clock_mhz =
        (low_mhz * high_excess_w - high_mhz * low_excess_w) / (high_excess_w - low_excess_w);
    const double excess_w = power_w(clock_mhz) - limit_w;
    if (std::abs(excess_w) < 1e-5 * limit_w) break;
    const int side = excess_w > 0 ? 1 : -1;
    (side > 0 ? high_mhz : low_mhz) = clock_mhz;
    (side > 0 ? high_excess_w : low_excess_w) = excess_w;
    if (side == last_side) (side > 0 ? low_excess_w : high_excess_w) /= 2;
    last_side = side;
  }
  return clock_mhz;
}

double operation_nj(const Query& query, const Constants& c) {
  const double width = sm_width(query);
  const double bytes = element_bytes(query.gemm.dtype);
  const bool is_tensor = engine_of(query) == Engine::tensor;
  return c.math_nj_per_cycle * std::pow(width, c.width_exponent) *
         std::pow(query.device->architecture.process_nm / 7, c.process_exponent) *
         (!is_tensor && bytes == 2 ? 4 : bytes) / (width * (is_tensor ? 2048 : 512));
}

Bound bound_in(const Estimate& estimate, const Query& query) {
  const Schedule& schedule = estimate.schedule;
  if (estimate.launch_ms > std::max(estimate.core_ms, estimate.dram_ms)) return Bound::launch;
  if (estimate.dram_ms > estimate.core_ms) return Bound::memory;
  if (estimate.clock_mhz < 0.95 * query.clock_mhz()) return Bound::power;
  if (2 * schedule.blocks < query.device->sm_count ||
      schedule.waiting_cycles > std::max(schedule.math_cycles, schedule.load_cycles)) {
    return Bound::latency;
  }
  return schedule.load_cycles > schedule.math_cycles ? Bound::l2 : Bound::compute;
}

Estimate estimate_on_gpu(const Query& query, const Constants& c, double time_scale,
                         double power_scale) {
  const Device& device = *query.device;
  const DramTraffic dram = dram_traffic(query, c), quantize = quantize_traffic(query, c);
  Estimate e{.launch_ms = c.launch_us * 1e-3,
             .dram_ms = dram.time_ms,
             .dram_bytes = dram.bytes + quantize.bytes,
             .schedule = schedule_of(query, c)};
  const double misses = std::min(1.0, dram.bytes / query.gemm.compulsory_bytes()) /
                        (1 + e.schedule.blocks / device.sm_count);
  const double cycles = e.schedule.cycles * (1 + c.miss_stall_cost * misses);
  const double core_mj =
      std::lerp(query.gemm.operations(), e.schedule.padded_operations, c.padding_energy_share) *
          operation_nj(query, c) * 1e-6 +
      e.schedule.l2_bytes * c.l2_pj_per_byte * 1e-9;
  const auto runtime_ms = [&](double clock_mhz) {
    const auto [shorter, longer] = std::minmax({cycles / (clock_mhz * 1e3), e.dram_ms});
    return e.launch_ms + quantize.time_ms + longer + c.exposed_share * shorter * shorter / longer;
  };
  const auto power_w = [&](double clock_mhz) {
    const VoltageCurve& curve = device.architecture.voltage;
    const double past_knee = std::clamp(
        (clock_mhz / device.architecture.top_clock_mhz - curve.knee) / (1 - curve.knee), 0.0, 1.0);
    const double voltage =
        std::lerp(curve.lowest, curve.top, past_knee * (1 - curve.bend * (1 - past_knee)));
    const double runs_per_ms = 1 / runtime_ms(clock_mhz);
    return device.idle_w + e.dram_bytes * c.dram_pj_per_byte * 1e-9 * runs_per_ms +
           voltage * voltage *
               (core_mj * runs_per_ms + c.awake_nj_per_cycle * device.sm_count * 1e-3 * clock_mhz);
  };
  const double free_mhz = query.clock_mhz();
  const double overshoot = c.limit_overshoot / (1 + runtime_ms(free_mhz) / c.limit_response_ms);
  e.clock_mhz = clock_within(device, query.limit_w() * (1 + overshoot), free_mhz, power_w);
  e.core_ms = cycles / (e.clock_mhz * 1e3);
  e.runtime_ms =
      std::max(time_scale * runtime_ms(e.clock_mhz), physics::fastest_possible_ms(query));
  e.unlimited_power_w = power_w(free_mhz);
  e.power_w = power_scale * std::min(e.unlimited_power_w, query.limit_w());
  e.bound = bound_in(e, query);
  return e;
}

}  // namespace

Estimator gpu_estimator(const Query& like, const learn::ConstantOffsets& offsets) {
  // A calibration of such a model also moves a lab's two scales.
  return [c = shifted(constants_at_start(like), offsets, {11, 14, 18, 24, 26, 35}),
          time_scale = std::exp(std::clamp(offsets[52], -10.0, 10.0)),
          power_scale = std::exp(std::clamp(offsets[53], -10.0, 10.0))](const Query& query) {
    return estimate_on_gpu(query, c, time_scale, power_scale);
  };
}

}  // namespace gemmcast::format1
