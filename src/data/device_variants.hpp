#pragma once

// Devices that are not in the catalogue, but follow from one that is and from their name.

#include <optional>

#include "gemmcast/device.hpp"

namespace gemmcast {

/// A name such as `NVIDIA H100 80GB HBM3 MIG 3g.40gb`, in its parts.
struct MigName {
  std::string board;
  int compute_slices = 0;
  double memory_gb = 0;
};

std::optional<MigName> parse_mig_name(std::string_view name);

/// Throws InputError where the board has no such slice.
DeviceFields mig_slice_of(const Device& board, const MigName& slice);

/// For a board that is sold with two sizes of memory, where a driver's name says the other one.
std::optional<DeviceFields> with_named_memory(const Device& board, std::string_view driver_name);

}  // namespace gemmcast
