#pragma once

// Without this, nvml.h renames functions with macros.
#define NVML_NO_UNVERSIONED_FUNC_DEFS
#include <nvml.h>

#include <optional>
#include <string>

#include "measure/backend.hpp"

namespace gemmcast::cuda {

/// The part of NVML that is used, all of which only reads. What the driver lacks is null.
struct Nvml {
  /// From libnvidia-ml.so.1.
  static Nvml load();

  decltype(&nvmlInit_v2) initialise = nullptr;
  decltype(&nvmlShutdown) shut_down = nullptr;
  decltype(&nvmlSystemGetDriverVersion) driver_version = nullptr;
  decltype(&nvmlDeviceGetHandleByPciBusId_v2) find_by_bus_id = nullptr;
  decltype(&nvmlDeviceGetTotalEnergyConsumption) energy_mj = nullptr;
  decltype(&nvmlDeviceGetPowerUsage) power_mw = nullptr;
  decltype(&nvmlDeviceGetEnforcedPowerLimit) limit_mw = nullptr;
  decltype(&nvmlDeviceGetPowerManagementDefaultLimit) default_limit_mw = nullptr;
  decltype(&nvmlDeviceGetPowerManagementLimitConstraints) limit_range_mw = nullptr;
  decltype(&nvmlDeviceGetClockInfo) clock_mhz = nullptr;
  // Spelt out, as newer headers mark the one deprecated and older ones lack the other.
  nvmlReturn_t (*temperature_c)(nvmlDevice_t, nvmlTemperatureSensors_t, unsigned*) = nullptr;
  nvmlReturn_t (*clock_reasons)(nvmlDevice_t, unsigned long long*) = nullptr;
  decltype(&nvmlDeviceGetMigMode) mig_mode = nullptr;
  decltype(&nvmlDeviceGetComputeRunningProcesses_v3) processes = nullptr;
  decltype(&nvmlDeviceGetProcessUtilization) process_use = nullptr;
};

class NvmlMeter final : public measure::EnergyMeter {
 public:
  /// CUDA and NVML number GPUs differently, so it is found by its place on the bus.
  NvmlMeter(const Nvml& nvml, const std::string& pci_bus_id);
  ~NvmlMeter() override;
  NvmlMeter(const NvmlMeter&) = delete;
  NvmlMeter& operator=(const NvmlMeter&) = delete;

  /// These throw OperationError when the GPU has fallen off the bus.
  std::vector<measure::EnergyCounter> counters() override;
  measure::SensorReading poll() override;
  [[nodiscard]] std::string absence() const override { return m_absence; }

  /// At this moment. Our own process must have begun to use the GPU.
  measure::Company company();
  std::string driver_version();
  std::optional<double> limit_w();
  std::optional<double> default_limit_w();
  std::optional<double> highest_limit_w();
  bool is_partitioned();

 private:
  /// Whether the query answered. One that never will is not asked again.
  template <typename Query, typename... Arguments>
  bool ask(Query& query, Arguments... arguments);

  Nvml m_nvml;
  bool m_is_initialised = false;
  nvmlDevice_t m_device = nullptr;
  nvmlReturn_t m_last_status = NVML_SUCCESS;
  std::string m_absence;
};

}  // namespace gemmcast::cuda
