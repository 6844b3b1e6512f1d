#include "occupancy.hpp"

#include <algorithm>
#include <array>
#include <cmath>

namespace gemmcast::physics {
namespace {

constexpr double kMostThreadsPerBlock = 1024;
constexpr double kRegisterUnit = 256;

double round_up(double value, double unit) { return std::ceil(value / unit) * unit; }

bool is_before(const Architecture& chip, int sm_version) {
  return chip.sm_version > 0 && chip.sm_version < sm_version;
}

double blocks_by_registers(const Architecture& chip, const BlockResources& block, double warps) {
  const double warp_registers =
      round_up(std::max(block.registers_per_thread, 1.0) * chip.warp_size, kRegisterUnit);
  const double most_per_block = chip.sm_version > 0 ? 65536 : chip.registers_per_sm;
  if (block.registers_per_thread > (is_before(chip, 70) ? 255 : 256) ||
      warp_registers * round_up(warps, 4) > most_per_block)
    return 0;
  // A warp's registers must all lie in one of the SM's partitions.
  const double partitions = chip.sm_version == 60 ? 2 : 4;
  return std::floor(std::floor(chip.registers_per_sm / partitions / warp_registers) * partitions /
                    warps);
}

}  // namespace

double most_smem_per_block_bytes(const Device& device) {
  const Architecture& chip = device.architecture;
  return is_before(chip, 70) ? 48 * 1024
                             : device.smem_per_sm_kib * 1024 - chip.reserved_smem_per_block_bytes;
}

Occupancy occupancy(const Device& device, const BlockResources& block) {
  const Architecture& chip = device.architecture;
  const double warps = std::ceil(block.threads / chip.warp_size);
  const double most_warps = static_cast<double>(chip.max_threads_per_sm) / chip.warp_size;
  const double smem_bytes = round_up(block.smem_bytes + chip.reserved_smem_per_block_bytes,
                                     is_before(chip, 80) ? 256 : 128);

  // In the order of OccupancyLimiter.
  const std::array limits{
      static_cast<double>(chip.max_blocks_per_sm),
      block.threads > kMostThreadsPerBlock ? 0 : std::floor(most_warps / warps),
      blocks_by_registers(chip, block, warps),
      block.smem_bytes > most_smem_per_block_bytes(device)
          ? 0
          : std::floor(device.smem_per_sm_kib * 1024 / std::max(smem_bytes, 1.0))};
  const auto* tightest = std::min_element(limits.begin(), limits.end());
  return {static_cast<int>(*tightest), *tightest * warps / most_warps,
          static_cast<OccupancyLimiter>(tightest - limits.begin())};
}

std::string_view to_string(OccupancyLimiter limiter) {
  static constexpr std::array<std::string_view, 4> kNames{"block slots", "threads", "registers",
                                                          "shared memory"};
  return kNames[static_cast<std::size_t>(limiter)];
}

}  // namespace gemmcast::physics
