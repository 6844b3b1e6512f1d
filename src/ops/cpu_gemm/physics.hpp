#pragma once

#include <span>

#include "learn/constants.hpp"
#include "ops/gemm/estimator.hpp"

namespace gemmcast::physics {

/// What a CPU's description does not say.
struct CpuConstants {
  /// Entering the library and checking its arguments.
  double call_us;
  /// Of the peak, in the inner loop.
  double math_efficiency;
  /// For a register block with few rows or columns.
  double narrow_block_cost;
  /// For each run of elements that is packed.
  double pack_run_cycles;
  /// To start each register block, or pair of tiles.
  double register_block_cycles;
  /// Packing B from L2.
  double pack_b_bytes_per_cycle;
  /// Bringing in A, once for each block of columns.
  double load_a_bytes_per_cycle;
  /// Updating C, once for each step along k.
  double update_c_bytes_per_cycle;
  /// How the bandwidth reached grows with the share of cores in use.
  double core_share_exponent;
  /// Passes over C to read it.
  double beta_cost;
  /// 1 when the thread with one more block sets the pace.
  double uneven_share_cost;
  /// Waking the other threads and waiting for them, for each doubling.
  double wake_us;
  /// What is left of packing when one side is a few rows or columns.
  double thin_packing_share;
  /// On packing A.
  double a_column_major_cost;
  /// On packing B.
  double b_row_major_cost;
  /// The share of padding lanes that costs time.
  double padding_lane_cost;
  /// For rows a multiple of 4 KiB apart, which share cache sets.
  double set_conflict_cost;
  /// Of the shorter of memory time and core time, what is not hidden.
  double exposed_share;
  /// For a byte that comes from the shared cache.
  double shared_cache_cycles_per_byte;
  /// Of the bandwidth that was probed.
  double dram_efficiency;
  /// Further passes over C, as a line is read before it is written.
  double dram_write_cost;
  /// Of a core's own L2, what operands may fill and stay.
  double own_cache_share;
  /// How much C counts toward filling a cache, against A and B.
  double output_weight;
  /// How suddenly hits turn to misses.
  double cache_sharpness;
  /// Of the shared cache, what operands may fill and still be there on the next run.
  double shared_cache_share;
  /// One busy core.
  double core_nj_per_cycle;
  /// The whole package, awake.
  double package_nj_per_cycle;
  /// Of DDR.
  double dram_pj_per_byte;
};

using CpuConstantInfo = learn::NamedConstant<CpuConstants>;
std::span<const CpuConstantInfo> cpu_constant_infos();

CpuConstants starting_cpu_constants(const Query& query);

Estimate estimate_on_cpu(const Query& query, const CpuConstants& constants);

}  // namespace gemmcast::physics
