// Finds a GPU in the catalogue, or describes one that is not there.

#include <fmt/format.h>

#include <array>
#include <cctype>
#include <cmath>

#include "core/text.hpp"
#include "cuda_backend.hpp"
#include "data/gpu_listing.hpp"
#include "gemmcast/error.hpp"
#include "gpu.hpp"

namespace gemmcast::cuda {

std::string pci_bus_id(const Runtime& runtime, int index) {
  std::array<char, 32> text{};
  check(runtime.pci_bus_id(text.data(), text.size(), index), "cudaDeviceGetPCIBusId");
  return text.data();
}

std::shared_ptr<const Device> probe_device(const Catalogue& catalogue, int index,
                                           const Vendor& vendor) {
  const cudaDeviceProp gpu = find_gpu(vendor.runtime, index);
  NvmlMeter meter(vendor.nvml, pci_bus_id(vendor.runtime, index));
  GpuListing listing{.name = gpu.name,
                     .compute_capability = gpu.major + gpu.minor / 10.0,
                     .sm_count = gpu.multiProcessorCount,
                     .memory_bytes = static_cast<double>(gpu.totalGlobalMem),
                     .l2_bytes = 1.0 * gpu.l2CacheSize,
                     .bus_bits = gpu.memoryBusWidth,
                     .smem_per_sm_bytes = static_cast<double>(gpu.sharedMemPerMultiprocessor),
                     .limit_w = meter.limit_w(),
                     .default_limit_w = meter.default_limit_w(),
                     .highest_limit_w = meter.highest_limit_w(),
                     .is_integrated = gpu.integrated != 0};
  if (auto known = find_listed(catalogue, listing)) return known;
  const auto mhz_of = [&](cudaDeviceAttr which) {
    int khz = 0;
    check(vendor.runtime.attribute(&khz, which, index), "cudaDeviceGetAttribute");
    return khz / 1e3;
  };
  listing.clock_mhz = mhz_of(cudaDevAttrClockRate);
  listing.memory_clock_mhz = mhz_of(cudaDevAttrMemoryClockRate);
  try {
    return catalogue.find_or_describe(describe_listed(catalogue, listing));
  } catch (const InputError& error) {
    throw OperationError(
        fmt::format("cannot describe {}: {}. Describe it with --device-file, under that name",
                    quote(gpu.name), error.what()));
  }
}

std::shared_ptr<const Device> probe_device(const Catalogue& catalogue, int index) {
  return probe_device(catalogue, index, Vendor{});
}

}  // namespace gemmcast::cuda
