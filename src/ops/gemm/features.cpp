#include "features.hpp"

#include <algorithm>
#include <array>
#include <cmath>

namespace gemmcast::ops {
namespace {

constexpr auto kNames = std::to_array<std::string_view>(
    {// The problem.
     "m", "n", "k", "batch", "operations", "m_over_n", "outputs_over_k", "shorter_side",
     "intensity_over_ridge", "footprint_over_l2", "a_over_l2", "b_over_l2", "c_over_l2",
     // Padding and alignment.
     "m_fill_8", "m_fill_64", "m_fill_128", "m_fill_256", "n_fill_128", "n_fill_256", "k_fill_64",
     "a_alignment", "b_alignment", "c_alignment", "worst_alignment",
     // Waves, for tiles that a library might choose.
     "waves_128x128", "wave_fill_128x128", "wave_fill_256x128", "wave_fill_128x256",
     "wave_fill_64x128", "wave_fill_128x64", "wave_fill_64x64", "wave_fill_256x256",
     "wave_fill_192x128", "best_large_wave_fill",
     // The physical estimate.
     "estimate", "peak_share", "bandwidth_share", "core_over_dram", "math_over_load",
     "waiting_share", "power_over_limit", "tile_m", "tile_n", "tile_k", "stages", "split_k",
     "blocks_per_sm", "wave_fill", "tile_fill", "occupancy",
     // How it is run.
     "a_row_major", "b_row_major", "reads_c", "regime", "element_bytes", "requested_clock", "ridge",
     "async_pipeline", "l2_hit_share",
     // A tile that was given. These must match `tile_features`.
     "threads", "outputs_per_thread", "loads_per_thread", "smem_share", "resident_blocks",
     "resident_waves", "resident_wave_fill", "busy_warps", "bytes_in_flight", "k_steps",
     "steps_over_stages", "tile_m_fill", "tile_n_fill", "tile_k_fill", "tile_m_over_n", "tile_area",
     "tiles_along_m", "tiles_along_n", "a_run_bytes", "b_run_bytes", "l2_over_compulsory"});
constexpr std::size_t kTileFeatureCount = 21;

double fill(double size, double unit) { return size / (std::ceil(size / unit) * unit); }

/// Zeros where the library chooses the tile, so that its trees waste no splits on a guess.
std::array<double, kTileFeatureCount> tile_features(const Query& query,
                                                    const physics::Schedule& schedule) {
  if (!query.kernel.has_tile()) return {};
  const Gemm& gemm = query.gemm;
  const Device& device = *query.device;
  const physics::Tile& tile = schedule.tile;
  const auto m = static_cast<double>(gemm.m);
  const auto n = static_cast<double>(gemm.n);
  const auto k = static_cast<double>(gemm.k);
  const double bytes = element_bytes(gemm.dtype);
  const double threads = std::max(1.0, tile.block.threads);
  const double resident = std::max(1, tile.occupancy.blocks_per_sm);
  const double slots = resident * device.sm_count;
  const double busy_blocks = std::min(resident, schedule.blocks / device.sm_count);
  const double step_elements = (tile.m + tile.n) * tile.k;
  const double steps = std::ceil(k / (tile.k * schedule.split_k));
  return {threads,
          tile.m * tile.n / threads,
          step_elements / threads,
          tile.block.smem_bytes / (device.smem_per_sm_kib * 1024),
          resident,
          schedule.blocks / slots,
          fill(schedule.blocks, slots),
          busy_blocks * threads / 32,
          busy_blocks * step_elements * bytes * std::min(tile.stages, steps),
          steps,
          steps / tile.stages,
          fill(m, tile.m),
          fill(n, tile.n),
          fill(k, tile.k),
          tile.m / tile.n,
          tile.m * tile.n,
          std::ceil(m / tile.m),
          std::ceil(n / tile.n),
          bytes * (gemm.a_is_row_major() ? tile.k : tile.m),
          bytes * (gemm.b_is_row_major() ? tile.n : tile.k),
          schedule.l2_bytes / gemm.compulsory_bytes()};
}

}  // namespace

std::span<const std::string_view> gemm_feature_names() { return kNames; }

void describe_gemm(const Query& query, const physics::Estimate& estimate,
                   std::span<float> features) {
  const Device& device = *query.device;
  const Gemm& gemm = query.gemm;
  const physics::Schedule& schedule = estimate.schedule;
  const auto m = static_cast<double>(gemm.m);
  const auto n = static_cast<double>(gemm.n);
  const auto k = static_cast<double>(gemm.k);
  const auto batch = static_cast<double>(gemm.batch);
  const double sms = device.sm_count;
  const double operations = gemm.operations();
  const double bytes = gemm.compulsory_bytes();
  const double peak_per_ms = peak_tflops(query) * 1e9;
  const double bytes_per_ms = device.memory_gb_s * 1e6;
  const double l2_bytes = device.l2_bytes() / device.architecture.l2_partitions;
  const physics::Alignment access = physics::alignment_of(gemm, 4096);
  const auto waves = [&](double tile_m, double tile_n) {
    return std::ceil(m / tile_m) * std::ceil(n / tile_n) * batch / sms;
  };
  const auto wave_fill = [&](double tile_m, double tile_n) {
    return m * n * batch / (std::ceil(waves(tile_m, tile_n)) * sms * tile_m * tile_n);
  };
  const double fill_256x128 = wave_fill(256, 128);
  const double fill_128x256 = wave_fill(128, 256);

  // Trees see only order, so nothing here needs a logarithm.
  const auto values =
      std::to_array<double>({m,
                             n,
                             k,
                             batch,
                             operations,
                             m / n,
                             m * n / k,
                             std::min(m, n),
                             operations / bytes * bytes_per_ms / peak_per_ms,
                             gemm.footprint_bytes() / l2_bytes,
                             gemm.a_bytes() / l2_bytes,
                             gemm.b_bytes() / l2_bytes,
                             gemm.c_bytes() / l2_bytes,
                             fill(m, 8),
                             fill(m, 64),
                             fill(m, 128),
                             fill(m, 256),
                             fill(n, 128),
                             fill(n, 256),
                             fill(k, 64),
                             access.a_bytes,
                             access.b_bytes,
                             access.c_bytes,
                             std::min({access.a_bytes, access.b_bytes, access.c_bytes, 128.0}),
                             waves(128, 128),
                             wave_fill(128, 128),
                             fill_256x128,
                             fill_128x256,
                             wave_fill(64, 128),
                             wave_fill(128, 64),
                             wave_fill(64, 64),
                             wave_fill(256, 256),
                             wave_fill(192, 128),
                             std::max(fill_256x128, fill_128x256),
                             estimate.runtime_ms,
                             operations / (peak_per_ms * estimate.runtime_ms),
                             bytes / (bytes_per_ms * estimate.runtime_ms),
                             estimate.core_ms / (estimate.dram_ms + 1e-9),
                             schedule.math_cycles / schedule.load_cycles,
                             schedule.waiting_cycles / schedule.cycles,
                             estimate.unlimited_power_w / device.tdp_w,
                             schedule.tile.m,
                             schedule.tile.n,
                             schedule.tile.k,
                             schedule.tile.stages,
                             schedule.split_k,
                             schedule.blocks / sms,
                             fill(schedule.blocks, sms),
                             operations / schedule.padded_operations,
                             schedule.tile.occupancy.warp_share,
                             gemm.a_is_row_major() ? 1.0 : 0.0,
                             gemm.b_is_row_major() ? 1.0 : 0.0,
                             gemm.beta != 0 ? 1.0 : 0.0,
                             static_cast<double>(query.regime),
                             (element_bytes(gemm.dtype) + gemm.weight_bytes()) / 2,
                             query.clock_mhz() / device.boost_mhz,
                             peak_per_ms / bytes_per_ms,
                             device.architecture.has_async_pipeline ? 1.0 : 0.0,
                             1 - estimate.dram_bytes / bytes});
  static_assert(values.size() + kTileFeatureCount == kNames.size());

  const auto narrowed = [](double value) {
    return static_cast<float>(std::clamp(value, -1e30, 1e30));
  };
  std::ranges::transform(tile_features(query, schedule),
                         std::ranges::transform(values, features.begin(), narrowed).out, narrowed);
}

}  // namespace gemmcast::ops
