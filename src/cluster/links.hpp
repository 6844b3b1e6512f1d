#pragma once

#include <optional>
#include <string_view>

#include "gemmcast/device.hpp"

namespace gemmcast {

/// One direction between two GPUs.
struct Link {
  double gb_s = 0;
  double latency_us = 0;
};

/// What a link of `nvidia-smi topo -m` (NV12, PIX, SYS) usually gives; empty for another word. The
/// device, which may be null, settles the generation.
std::optional<Link> nominal_link(std::string_view type, const Device* device);

/// One direction of the device's PCIe slot, by its architecture where the catalogue gives another
/// link.
double pcie_gb_s(const Device* device);

}  // namespace gemmcast
