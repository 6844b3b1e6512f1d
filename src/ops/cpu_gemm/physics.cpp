#include "physics.hpp"

#include <algorithm>
#include <cmath>

#include "ops/gemm/traffic.hpp"

namespace gemmcast::physics {
namespace {

// Libraries give a thread no less than this.
constexpr double kLeastOperationsPerThread = 1 << 18;

Tile cache_block(const Query& query) {
  const Kernel& kernel = query.kernel;
  const double bytes = element_bytes(query.gemm.dtype);
  const double usual_depth = kernel.thread_per_output ? kernel.tile_m.value_or(16) : 1024 / bytes;
  const double k = kernel.tile_k ? *kernel.tile_k : usual_depth;
  if (kernel.has_tile()) return {1.0 * *kernel.tile_m, 1.0 * *kernel.tile_n, k, 1};
  if (kernel.thread_per_output) return {k, k, k, 1};
  return {4096, std::ceil(query.device->smem_per_sm_kib * 512 / (k * bytes)), k, 1};
}

}  // namespace

Estimate estimate_on_cpu(const Query& query, const CpuConstants& c) {
  const Gemm& gemm = query.gemm;
  const Device& device = *query.device;
  const auto m = static_cast<double>(gemm.m);
  const auto n = static_cast<double>(gemm.n);
  const auto k = static_cast<double>(gemm.k);
  const auto batch = static_cast<double>(gemm.batch);
  const double bytes = element_bytes(gemm.dtype);
  const double lanes = device.architecture.warp_size * 4 / bytes;
  const double cycles_per_ms = device.boost_mhz * 1e3;
  const double operations_per_cycle =
      device.peak_tflops(gemm.dtype).value() * 1e9 / (device.sm_count * cycles_per_ms);
  const double threads =
      std::clamp(std::floor(gemm.operations() / kLeastOperationsPerThread), 1.0, cores_used(query));

  const Tile block = cache_block(query);
  const bool is_plain = query.kernel.thread_per_output;
  const double rows =
      is_plain ? block.m : std::max(1.0, query.kernel.parameter("p_mr").value_or(6));
  const double columns =
      is_plain ? block.n : std::max(1.0, query.kernel.parameter("p_nr").value_or(2 * lanes));
  const double steps = std::ceil(k / block.k);
  const double register_blocks = std::ceil(m / rows) * std::ceil(n / columns) * batch;
  const double padding = is_plain ? 0 : (std::ceil(n / lanes) * lanes - n) / n;
  const double narrowness = std::max(
      0.0, 6 / std::min(m, rows) + 2 * lanes / std::clamp(n, lanes, std::max(lanes, columns)) - 2);

  Schedule schedule{.tile = block};
  schedule.padded_operations = gemm.operations() * (1 + padding);
  schedule.math_cycles = gemm.operations() * (1 + c.padding_lane_cost * padding) *
                         (1 + c.narrow_block_cost * narrowness) /
                         (operations_per_cycle * c.math_efficiency);

  const double b_passes = std::ceil(m / block.m);
  const double a_passes = std::ceil(n / block.n);
  const auto set_conflicts = [&](double leading) {
    return std::fmod(leading * bytes, 4096) == 0 ? 1 + c.set_conflict_cost : 1;
  };
  const double thinness = std::lerp(1.0, c.thin_packing_share, 8 / (7 + std::min(m, n)));
  const double b_cycles =
      gemm.b_bytes() * b_passes / c.pack_b_bytes_per_cycle *
      (gemm.b_is_row_major() ? c.b_row_major_cost * set_conflicts(n) : set_conflicts(k));
  const double a_cycles =
      gemm.a_bytes() * a_passes / c.load_a_bytes_per_cycle *
      (gemm.a_is_row_major() ? set_conflicts(k) : c.a_column_major_cost * set_conflicts(m));
  const double c_traffic = gemm.c_bytes() * (steps + (gemm.beta != 0 ? c.beta_cost : 0));
  const double held_bytes = gemm.a_bytes() + gemm.b_bytes() + c.output_weight * gemm.c_bytes();
  schedule.l2_bytes = gemm.a_bytes() * a_passes + gemm.b_bytes() * b_passes + c_traffic;
  const double beyond_own_l2 = overflow_share(
      held_bytes / threads, c.own_cache_share * device.smem_per_sm_kib * 1024, c.cache_sharpness);
  schedule.load_cycles = thinness * (a_cycles + b_cycles) + c_traffic / c.update_c_bytes_per_cycle +
                         beyond_own_l2 * c.shared_cache_cycles_per_byte * gemm.compulsory_bytes();
  schedule.waiting_cycles = steps * (register_blocks * c.register_block_cycles +
                                     (is_plain ? 0 : (m + n) * batch * c.pack_run_cycles));

  // Threads share out whole blocks when the tile is given, and else whole register blocks.
  schedule.blocks = query.kernel.has_tile() ? b_passes * a_passes * batch : register_blocks;
  const double even_share = schedule.blocks / threads;
  const double waves =
      std::max(1.0, std::lerp(even_share, std::ceil(even_share), c.uneven_share_cost));
  const double busiest_share = waves / schedule.blocks;
  schedule.cycles =
      (schedule.math_cycles + schedule.load_cycles + schedule.waiting_cycles) * busiest_share;
  // From here on, as on a GPU, the parts are those of the busiest core.
  schedule.math_cycles *= busiest_share;
  schedule.load_cycles *= busiest_share;
  schedule.waiting_cycles *= busiest_share;
  schedule.blocks = std::min(schedule.blocks, threads);

  Estimate result{.clock_mhz = device.boost_mhz, .schedule = schedule};
  result.launch_ms = (c.call_us + c.wake_us * std::log2(threads)) * 1e-3;
  result.core_ms = schedule.cycles / cycles_per_ms;
  result.dram_bytes =
      overflow_share(held_bytes, c.shared_cache_share * device.l2_bytes(), c.cache_sharpness) *
      (gemm.compulsory_bytes() + c.dram_write_cost * gemm.c_bytes());
  result.dram_ms = result.dram_bytes / (device.memory_gb_s * 1e6 * c.dram_efficiency *
                                        std::pow(threads / device.sm_count, c.core_share_exponent));
  result.runtime_ms = std::max(result.launch_ms + std::max(result.core_ms, result.dram_ms) +
                                   c.exposed_share * std::min(result.core_ms, result.dram_ms),
                               fastest_possible_ms(query));
  const double energy_mj = c.core_nj_per_cycle * schedule.cycles * schedule.blocks * 1e-6 +
                           c.dram_pj_per_byte * result.dram_bytes * 1e-9;
  result.unlimited_power_w = device.idle_w + c.package_nj_per_cycle * device.boost_mhz * 1e-3 +
                             energy_mj / result.runtime_ms;
  result.power_w = std::min(result.unlimited_power_w, query.limit_w());
  result.bound = result.launch_ms > std::max(result.core_ms, result.dram_ms) ? Bound::launch
                 : result.dram_ms > result.core_ms                           ? Bound::memory
                 : schedule.load_cycles > schedule.math_cycles               ? Bound::l2
                                                                             : Bound::compute;
  return result;
}

}  // namespace gemmcast::physics
