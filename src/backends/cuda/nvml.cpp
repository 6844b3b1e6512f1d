#include "nvml.hpp"

#include <fmt/format.h>

#include <array>
#include <chrono>
#include <set>

#include "gemmcast/error.hpp"
#include "measure/shared_library.hpp"

namespace gemmcast::cuda {
namespace {

constexpr auto kThrottleReasons =
    std::to_array<std::pair<unsigned long long, const char*>>({{0x2, "clock-setting"},
                                                               {0x4, "power-cap"},
                                                               {0x8, "hardware-slowdown"},
                                                               {0x10, "sync-boost"},
                                                               {0x20, "software-thermal"},
                                                               {0x40, "hardware-thermal"},
                                                               {0x80, "power-brake"}});

std::string text_of(nvmlReturn_t status) {
  switch (status) {
    case NVML_ERROR_NOT_SUPPORTED: return "not supported";
    case NVML_ERROR_NO_PERMISSION: return "no permission";
    case NVML_ERROR_DRIVER_NOT_LOADED: return "the driver is not loaded";
    case NVML_ERROR_NOT_FOUND: return "not found";
    default: return fmt::format("error {}", static_cast<int>(status));
  }
}

}  // namespace

Nvml Nvml::load() {
  const measure::SharedLibrary library({"libnvidia-ml.so.1"});
  Nvml nvml;
  library.bind(nvml.initialise, "nvmlInit_v2");
  library.bind(nvml.shut_down, "nvmlShutdown");
  library.bind(nvml.driver_version, "nvmlSystemGetDriverVersion");
  library.bind(nvml.find_by_bus_id, "nvmlDeviceGetHandleByPciBusId_v2");
  library.bind(nvml.energy_mj, "nvmlDeviceGetTotalEnergyConsumption");
  library.bind(nvml.power_mw, "nvmlDeviceGetPowerUsage");
  library.bind(nvml.limit_mw, "nvmlDeviceGetEnforcedPowerLimit");
  library.bind(nvml.default_limit_mw, "nvmlDeviceGetPowerManagementDefaultLimit");
  library.bind(nvml.limit_range_mw, "nvmlDeviceGetPowerManagementLimitConstraints");
  library.bind(nvml.clock_mhz, "nvmlDeviceGetClockInfo");
  library.bind(nvml.temperature_c, "nvmlDeviceGetTemperature");
  if (!library.bind(nvml.clock_reasons, "nvmlDeviceGetCurrentClocksEventReasons"))
    library.bind(nvml.clock_reasons, "nvmlDeviceGetCurrentClocksThrottleReasons");
  library.bind(nvml.mig_mode, "nvmlDeviceGetMigMode");
  library.bind(nvml.processes, "nvmlDeviceGetComputeRunningProcesses_v3");
  library.bind(nvml.process_use, "nvmlDeviceGetProcessUtilization");
  return nvml;
}

template <typename Query, typename... Arguments>
bool NvmlMeter::ask(Query& query, Arguments... arguments) {
  m_last_status = query == nullptr || m_device == nullptr ? NVML_ERROR_NOT_SUPPORTED
                                                          : query(m_device, arguments...);
  if (m_last_status == NVML_ERROR_GPU_IS_LOST)
    throw OperationError("NVML says that the GPU has fallen off the bus");
  if (m_last_status == NVML_ERROR_NOT_SUPPORTED || m_last_status == NVML_ERROR_NO_PERMISSION)
    query = nullptr;
  return m_last_status == NVML_SUCCESS;
}

NvmlMeter::NvmlMeter(const Nvml& nvml, const std::string& pci_bus_id) : m_nvml(nvml) {
  if (nvml.initialise == nullptr || nvml.find_by_bus_id == nullptr) {
    m_absence = "NVML (libnvidia-ml.so.1) was not found";
    return;
  }
  nvmlReturn_t status = nvml.initialise();
  m_is_initialised = status == NVML_SUCCESS;
  if (m_is_initialised) status = nvml.find_by_bus_id(pci_bus_id.c_str(), &m_device);
  if (status != NVML_SUCCESS) {
    m_device = nullptr;
    m_absence = fmt::format("NVML cannot open the GPU at {}: {}", pci_bus_id, text_of(status));
    return;
  }
  unsigned long long energy_mj = 0;
  unsigned power_mw = 0;
  if (!ask(m_nvml.energy_mj, &energy_mj) && !ask(m_nvml.power_mw, &power_mw))
    m_absence = "NVML gives no power for this GPU: " + text_of(m_last_status);
}

NvmlMeter::~NvmlMeter() {
  if (m_is_initialised && m_nvml.shut_down != nullptr) m_nvml.shut_down();
}

std::vector<measure::EnergyCounter> NvmlMeter::counters() {
  unsigned long long energy_mj = 0;
  if (!ask(m_nvml.energy_mj, &energy_mj)) return {};
  return {{static_cast<double>(energy_mj) / 1e3}};
}

measure::SensorReading NvmlMeter::poll() {
  measure::SensorReading reading;
  unsigned value = 0;
  if (ask(m_nvml.power_mw, &value) && value > 0) reading.polled_power_w = value / 1e3;
  if (ask(m_nvml.clock_mhz, NVML_CLOCK_SM, &value)) reading.clock_mhz = value;
  if (ask(m_nvml.temperature_c, NVML_TEMPERATURE_GPU, &value)) reading.temperature_c = value;
  reading.power_limit_w = limit_w();
  unsigned long long reasons = 0;
  if (!ask(m_nvml.clock_reasons, &reasons)) return reading;
  reading.throttle_reasons.emplace();
  for (const auto& [bit, name] : kThrottleReasons) {
    if ((reasons & bit) != 0) reading.throttle_reasons->emplace_back(name);
  }
  return reading;
}

measure::Company NvmlMeter::company() {
  // In a container the process ids are the host's, so processes are counted, and ours is one.
  std::array<nvmlProcessInfo_t, 64> processes{};
  auto count = static_cast<unsigned>(processes.size());
  if (!ask(m_nvml.processes, &count, processes.data())) {
    return m_last_status == NVML_ERROR_INSUFFICIENT_SIZE ? measure::Company::contended
                                                         : measure::Company::unknown;
  }
  if (count <= 1) return count == 0 ? measure::Company::unknown : measure::Company::alone;

  // A notebook that only holds memory does no harm. Samples come up to a second apart.
  const auto since = std::chrono::system_clock::now().time_since_epoch() - std::chrono::seconds(2);
  const auto since_us = static_cast<unsigned long long>(since / std::chrono::microseconds(1));
  std::vector<nvmlProcessUtilizationSample_t> samples(1024);
  count = static_cast<unsigned>(samples.size());
  if (!ask(m_nvml.process_use, samples.data(), &count, since_us)) {
    return m_last_status == NVML_ERROR_NOT_FOUND ? measure::Company::shared
                                                 : measure::Company::contended;
  }
  samples.resize(std::min<std::size_t>(count, samples.size()));
  std::set<unsigned> working;
  for (const auto& sample : samples) {
    if (sample.smUtil > 0) working.insert(sample.pid);
  }
  return working.size() > 1 ? measure::Company::contended : measure::Company::shared;
}

std::string NvmlMeter::driver_version() {
  std::array<char, NVML_SYSTEM_DRIVER_VERSION_BUFFER_SIZE> text{};
  const bool is_known = m_is_initialised && m_nvml.driver_version != nullptr &&
                        m_nvml.driver_version(text.data(), text.size()) == NVML_SUCCESS;
  return is_known ? text.data() : "";
}

std::optional<double> NvmlMeter::limit_w() {
  unsigned limit_mw = 0;
  return ask(m_nvml.limit_mw, &limit_mw) && limit_mw > 0 ? std::optional(limit_mw / 1e3)
                                                         : std::nullopt;
}

std::optional<double> NvmlMeter::default_limit_w() {
  unsigned limit_mw = 0;
  return ask(m_nvml.default_limit_mw, &limit_mw) && limit_mw > 0 ? limit_mw / 1e3 : limit_w();
}

std::optional<double> NvmlMeter::highest_limit_w() {
  unsigned lowest_mw = 0;
  unsigned highest_mw = 0;
  const bool is_known = ask(m_nvml.limit_range_mw, &lowest_mw, &highest_mw) && highest_mw > 0;
  return std::max(limit_w(), is_known ? std::optional(highest_mw / 1e3) : std::nullopt);
}

bool NvmlMeter::is_partitioned() {
  unsigned mode = NVML_DEVICE_MIG_DISABLE;
  unsigned pending = 0;
  return ask(m_nvml.mig_mode, &mode, &pending) && mode == NVML_DEVICE_MIG_ENABLE;
}

}  // namespace gemmcast::cuda
