#pragma once

#include <cmath>

#include "tiling.hpp"

namespace gemmcast::physics {

/// Goes smoothly from 0 to 1 as the bytes outgrow the room.
inline double overflow_share(double bytes, double room_bytes, double sharpness) {
  return 1 / (1 + std::pow(room_bytes / bytes, sharpness));
}

struct DramTraffic {
  double bytes = 0;
  double time_ms = 0;
};

/// What misses L2: operands that did not stay from the last run, and panels read more than once.
DramTraffic dram_traffic(const Query& query, const Constants& constants);

/// The pass that narrows A from 16 bits, for kernels that have one.
DramTraffic quantize_traffic(const Query& query, const Constants& constants);

}  // namespace gemmcast::physics
