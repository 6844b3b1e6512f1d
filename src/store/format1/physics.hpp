#pragma once

// The physical model of a GEMM that files of format 1 were fitted to. They hold no rows, so no
// formula or value in this folder may change. Today's files in ops/ give the reasons for them.

#include <bit>

#include "learn/family.hpp"

namespace gemmcast::format1 {

using physics::Estimate;
using physics::Schedule;
using physics::Tile;

/// By position. Those of `shares` are moved as log-odds.
template <typename Set>
Set shifted(const Set& start, const learn::ConstantOffsets& offsets,
            std::initializer_list<std::size_t> shares) {
  auto values = std::bit_cast<std::array<double, sizeof(Set) / sizeof(double)>>(start);
  for (std::size_t at = 0; at < values.size(); ++at) {
    const double scaled = values[at] * std::exp(std::clamp(offsets[at], -10.0, 10.0));
    values[at] = std::ranges::count(shares, at) > 0 ? scaled / (1 - values[at] + scaled) : scaled;
  }
  return std::bit_cast<Set>(values);
}

inline double overflow_share(double bytes, double room_bytes, double sharpness) {
  return 1 / (1 + std::pow(room_bytes / bytes, sharpness));
}

struct Constants {
  double launch_us, quantize_launch_us, quantize_bandwidth_share, math_efficiency, small_tile_cost,
      step_cycles, block_cycles, sm_bytes_per_cycle, l2_bytes_per_cycle, store_bytes_per_cycle,
      store_burst_cost, store_burst_kept, bandwidth_exponent, beta_cost, last_wave_cost, split_k_us,
      most_split_k, gemv_step_share, default_tile_pull, a_column_major_cost, b_row_major_cost,
      misaligned_math_cost, misaligned_load_cost, misaligned_store_cost, exposed_share,
      miss_stall_cost, dram_efficiency, dram_latency_us, dram_write_cost, dram_reread_cost,
      l2_panel_share, l2_output_weight, l2_sharpness, l2_resident_share, math_nj_per_cycle,
      padding_energy_share, width_exponent, process_exponent, awake_nj_per_cycle, l2_pj_per_byte,
      dram_pj_per_byte, limit_overshoot, limit_response_ms;
};

/// With the kernel's tile, or else the quickest of a library's.
Schedule schedule_of(const Query& query, const Constants& c);

using Estimator = std::function<Estimate(const Query&)>;
Estimator gpu_estimator(const Query& like, const learn::ConstantOffsets& offsets);
Estimator cpu_estimator(const Query& like, const learn::ConstantOffsets& offsets);

}  // namespace gemmcast::format1
