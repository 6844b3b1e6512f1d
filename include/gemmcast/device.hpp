#pragma once

#include <array>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "gemmcast/gemm.hpp"

namespace gemmcast {

/// Voltage against the clock, where 1 is an HBM chip's top voltage. It is flat up to a knee.
struct VoltageCurve {
  /// As a share of the top clock.
  double knee = 0.62;
  double lowest = 0.72;
  double top = 1;
  /// From 0 for a straight rise to 1 for a parabola.
  double bend = 0;

  bool operator==(const VoltageCurve&) const = default;
};

/// What all devices of one compute capability share.
struct Architecture {
  std::string compute_capability;
  std::string name;
  /// Architectures on which the vendor library runs the same kernels share this name.
  std::string library_generation;
  double process_nm = 0;
  /// The clock at the top of the voltage curve. Low-power boards boost to less.
  double top_clock_mhz = 0;
  int warp_size = 0;
  int max_threads_per_sm = 0;
  int max_blocks_per_sm = 0;
  int registers_per_sm = 0;
  int reserved_smem_per_block_bytes = 0;
  std::vector<Dtype> tensor_core_dtypes;
  /// What the tensor cores are built for. GeForce boards and the H20 are held to less.
  std::optional<double> tensor_fp16_ops_per_sm_cycle;
  /// Tensor kernels load, multiply and store in separate warps, as from Hopper on.
  bool has_async_pipeline = false;
  /// Each partition keeps its own copy of what its SMs read.
  int l2_partitions = 1;
  bool has_gddr = false;
  /// Its warp is one vector of fp32.
  bool is_cpu = false;
  /// 86 for compute capability 8.6; 0 for a device that is not NVIDIA's.
  int sm_version = 0;
  VoltageCurve voltage{};

  bool operator==(const Architecture&) const = default;
};

/// A device as the cells of a catalogue row or device file, by column name.
using DeviceFields = std::map<std::string, std::string, std::less<>>;

struct Device {
  std::string name;
  Architecture architecture;
  int sm_count = 0;
  double boost_mhz = 0;
  double memory_gb = 0;
  double memory_gb_s = 0;
  double l2_mib = 0;
  double smem_per_sm_kib = 0;
  /// The default power limit.
  double tdp_w = 0;
  double max_power_limit_w = 0;
  double idle_w = 0;
  /// Dense rates, by Dtype, on the fastest units. Empty where the device lacks the dtype.
  std::array<std::optional<double>, kDtypes.size()> peaks_tflops{};
  /// The fp32 rate without matrix units.
  double vector_fp32_tflops = 0;
  /// Everything that was stated about the device, origins and notes included.
  DeviceFields fields;
  /// The clock that its boards reach unaided, over `boost_mhz`. GeForce boards pass their nominal
  /// one.
  double boost_headroom = 1;
  /// What a program is given: CUDA's total, or Metal's working set.
  double usable_gib = 0;
  /// The least that the driver accepts.
  double min_power_limit_w = 0;

  [[nodiscard]] std::optional<double> peak_tflops(Dtype dtype) const {
    return peaks_tflops[static_cast<std::size_t>(dtype)];
  }
  /// On a CPU, an SM is a core, its shared memory is its own L2, and L2 is the last-level cache.
  [[nodiscard]] bool is_cpu() const { return architecture.is_cpu; }
  [[nodiscard]] double l2_bytes() const { return l2_mib * 0x1p20; }
  /// Makers count memory in binary gigabytes.
  [[nodiscard]] double memory_bytes() const { return memory_gb * 0x1p30; }
  [[nodiscard]] double usable_bytes() const { return usable_gib * 0x1p30; }
  [[nodiscard]] bool accepts_limit(double limit_w) const {
    return limit_w >= min_power_limit_w && limit_w <= max_power_limit_w;
  }
};

}  // namespace gemmcast
