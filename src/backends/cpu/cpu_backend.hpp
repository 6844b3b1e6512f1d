#pragma once

#include <filesystem>
#include <memory>
#include <string>

#include "measure/backend.hpp"

namespace gemmcast::cpu {

/// This machine as a device, such as `amd-epyc-7763-8c`: the processor, and the cores that this
/// process may use.
std::string host_name();

/// Detects cores and caches, and measures the peak rate and bandwidth, in under a second.
DeviceFields measure_host();

/// As `measure_host`, but kept under $XDG_CACHE_HOME so that answers do not wobble between runs.
DeviceFields describe_host();

/// RAPL, cpufreq and hwmon, under the given sysfs root.
std::unique_ptr<measure::EnergyMeter> make_meter(const std::filesystem::path& sysfs = "/sys");

/// Runs the families `blas`, `blocked` and `tiled`.
std::unique_ptr<measure::Backend> make_backend();

}  // namespace gemmcast::cpu
