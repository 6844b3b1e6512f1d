#include "traffic.hpp"

#include <algorithm>
#include <cmath>

namespace gemmcast::physics {
namespace {

double streaming_ms(const Device& device, double bytes, double efficiency) {
  return bytes / (device.memory_gb_s * 1e6 * efficiency);
}

}  // namespace

DramTraffic dram_traffic(const Query& query, const Constants& constants) {
  const Gemm& gemm = query.gemm;
  const Device& device = *query.device;
  const double l2_bytes = device.l2_bytes() / device.architecture.l2_partitions;
  const double held_bytes =
      gemm.a_bytes() + gemm.b_bytes() + constants.l2_output_weight * gemm.c_bytes();
  const double missed =
      overflow_share(held_bytes, constants.l2_resident_share * l2_bytes, constants.l2_sharpness);

  // Blocks in flight share their panels through L2. They cover a square of C, at about 128x256
  // each, and the next square reads its panels again unless the smaller operand stayed.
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

}  // namespace gemmcast::physics
