#pragma once

#include "gemmcast/catalogue.hpp"

namespace gemmcast {

/// What NVIDIA's driver says of a GPU.
struct GpuListing {
  std::string name{};
  double compute_capability = 0;
  int sm_count = 0;
  double clock_mhz = 0;
  double memory_bytes = 0;
  double l2_bytes = 0;
  std::optional<double> memory_clock_mhz{};
  std::optional<double> bus_bits{};
  std::optional<double> smem_per_sm_bytes{};
  std::optional<double> limit_w{};
  std::optional<double> default_limit_w{};
  std::optional<double> highest_limit_w{};
  /// It shares the host's memory.
  bool is_integrated = false;
};

/// The catalogue's device where the name, SM count, memory and limit all fit it; null otherwise.
std::shared_ptr<const Device> find_listed(const Catalogue& catalogue, const GpuListing& gpu);

/// A device from the listing. What that lacks is scaled from the catalogue's nearest relative.
DeviceFields describe_listed(const Catalogue& catalogue, const GpuListing& gpu);

}  // namespace gemmcast
