#pragma once

#include <cstdint>
#include <string_view>

#include "gemmcast/device.hpp"
#include "gemmcast/prediction.hpp"

namespace gemmcast::physics {

Occupancy occupancy(const Device& device, const BlockResources& block);

/// With the kernel's opt-in, where the device has one.
double most_smem_per_block_bytes(const Device& device);
std::string_view to_string(OccupancyLimiter limiter);

}  // namespace gemmcast::physics
