#include "physics.hpp"

namespace gemmcast::physics {

std::span<const CpuConstantInfo> cpu_constant_infos() {
  using enum learn::ConstantKind;
  using C = CpuConstants;
  static constexpr auto kInfos = std::to_array<CpuConstantInfo>({
      {"call_us", &C::call_us, timing_method, 0.3},
      {"math_efficiency", &C::math_efficiency, kernel, 0.08},
      {"narrow_block_cost", &C::narrow_block_cost, kernel, 0.6},
      {"pack_run_cycles", &C::pack_run_cycles, kernel, 0.5},
      {"register_block_cycles", &C::register_block_cycles, kernel, 0.5},
      {"pack_b_bytes_per_cycle", &C::pack_b_bytes_per_cycle, kernel, 0.3},
      {"load_a_bytes_per_cycle", &C::load_a_bytes_per_cycle, kernel, 0.3},
      {"update_c_bytes_per_cycle", &C::update_c_bytes_per_cycle, kernel, 0.5},
      {"core_share_exponent", &C::core_share_exponent, scaling_law, 0.2},
      {"beta_cost", &C::beta_cost, kernel, 0.5},
      {"uneven_share_cost", &C::uneven_share_cost, kernel, 1.0, true},
      {"wake_us", &C::wake_us, kernel, 0.4},
      {"thin_packing_share", &C::thin_packing_share, kernel, 0.7},
      {"a_column_major_cost", &C::a_column_major_cost, kernel, 0.03},
      {"b_row_major_cost", &C::b_row_major_cost, kernel, 0.03},
      {"padding_lane_cost", &C::padding_lane_cost, kernel, 0.7},
      {"set_conflict_cost", &C::set_conflict_cost, kernel, 0.7},
      {"exposed_share", &C::exposed_share, kernel, 0.6, true},
      {"shared_cache_cycles_per_byte", &C::shared_cache_cycles_per_byte, kernel, 0.8},
      {"dram_efficiency", &C::dram_efficiency, memory, 0.4, true},
      {"dram_write_cost", &C::dram_write_cost, memory, 0.15},
      {"own_cache_share", &C::own_cache_share, kernel, 0.4},
      {"output_weight", &C::output_weight, timing_method, 0.3},
      {"cache_sharpness", &C::cache_sharpness, memory, 0.5},
      {"shared_cache_share", &C::shared_cache_share, timing_method, 0.6},
      {"core_nj_per_cycle", &C::core_nj_per_cycle, power, 0.15},
      {"package_nj_per_cycle", &C::package_nj_per_cycle, power, 0.25},
      {"dram_pj_per_byte", &C::dram_pj_per_byte, power, 0.3},
  });
  return kInfos;
}

CpuConstants starting_cpu_constants(const Query& query) {
  const bool is_plain = query.kernel.thread_per_output;
  // clang-format off
  return {
      .call_us = query.regime == Regime::call ? 0.2 : 0.15,  // A few hundred instructions.
      .math_efficiency = is_plain ? 0.1 : 0.95,  // Plain loops use about one lane; a register block keeps the FMA units full.
      .narrow_block_cost = 0.1,  // Fewer FMAs are left to hide each load.
      .pack_run_cycles = 4,  // An L1 load's latency.
      .register_block_cycles = is_plain ? 25.0 : 15.0,  // About one mispredicted branch.
      .pack_b_bytes_per_cycle = is_plain ? 3.0 : 16.0,  // Element by element, or half a vector of AVX2.
      .load_a_bytes_per_cycle = 40,  // Most of a cache line: part hides behind arithmetic.
      .update_c_bytes_per_cycle = 40,  // The same.
      .core_share_exponent = 0.5,  // A few cores reach much of it.
      .beta_cost = 1,  // Once.
      .uneven_share_cost = 0.5,  // Libraries even out some of it.
      .wake_us = 1.5,  // A barrier of spinning threads.
      .thin_packing_share = 0.7,  // Some libraries skip it, and some do not.
      .a_column_major_cost = 1,  // Packing serves either order.
      .b_row_major_cost = 1,  // The same.
      .padding_lane_cost = 0.5,  // Some edges have kernels of their own.
      .set_conflict_cost = 0.1,  // Only packing meets them.
      .exposed_share = 0.5,  // Prefetching hides some, but packing waits.
      .shared_cache_cycles_per_byte = 0.04,  // A line in two or three cycles.
      .dram_efficiency = 0.8,  // A GEMM streams less evenly than the probe.
      .dram_write_cost = 1,  // Once.
      .own_cache_share = 0.5,  // The packed panels take the rest.
      .output_weight = 1,  // It is cached like them.
      .cache_sharpness = 2.5,  // Gently, as replacement is not strictly by age.
      .shared_cache_share = query.regime == Regime::cold ? 0.0001 : 0.5,  // Other processes use it too.
      .core_nj_per_cycle = 2,  // About 6 W at 3 GHz.
      .package_nj_per_cycle = 5 + 0.6 * query.device->sm_count,  // About 15 W, and 2 W for each core.
      .dram_pj_per_byte = 100,  // Of the order of GDDR.
  };
  // clang-format on
}

}  // namespace gemmcast::physics
