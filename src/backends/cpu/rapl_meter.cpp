#include <fmt/format.h>

#include <algorithm>
#include <set>

#include "core/text.hpp"
#include "cores.hpp"
#include "cpu_backend.hpp"
#include "measure/system_files.hpp"

namespace gemmcast::cpu {
namespace {

namespace fs = std::filesystem;
using measure::first_line;
using measure::number_in;

std::set<fs::path> entries_of(const fs::path& folder) {
  std::set<fs::path> entries;
  std::error_code ignored;
  for (const auto& entry : fs::directory_iterator(folder, ignored)) entries.insert(entry.path());
  return entries;
}

class RaplMeter final : public measure::EnergyMeter {
 public:
  explicit RaplMeter(const fs::path& sysfs) : m_cpu_folder(sysfs / "devices/system/cpu") {
    const fs::path powercap = sysfs / "class/powercap";
    for (const fs::path& zone : entries_of(powercap)) {
      // Cores are part of their package, psys holds the packages, and intel-rapl-mmio repeats them.
      const std::string name = first_line(zone / "name");
      if (zone.filename().string().starts_with("intel-rapl:") &&
          (name.starts_with("package") || name == "dram")) {
        m_zones.push_back(zone);
      }
    }
    if (m_zones.empty())
      m_absence = fmt::format("there is no RAPL counter under {}", powercap.string());
    for (const fs::path& zone : m_zones) {
      if (!number_in(zone / "energy_uj"))
        m_absence = fmt::format("{} cannot be read, which usually needs root",
                                (zone / "energy_uj").string());
    }
    for (const fs::path& monitor : entries_of(sysfs / "class/hwmon")) {
      const std::string name = first_line(monitor / "name");
      if (name == "coretemp" || name == "k10temp" || name == "cpu_thermal")
        m_thermometers.push_back(monitor / "temp1_input");
    }
  }

  std::vector<measure::EnergyCounter> counters() override {
    std::vector<measure::EnergyCounter> found;
    for (const fs::path& zone : m_zones) {
      const auto energy_uj = number_in(zone / "energy_uj");
      const auto range_uj = number_in(zone / "max_energy_range_uj");
      // A part of the energy must not pass for all of it.
      if (!energy_uj) return {};
      found.push_back({*energy_uj / 1e6, range_uj ? std::optional(*range_uj / 1e6) : std::nullopt});
    }
    return found;
  }

  measure::SensorReading poll() override {
    measure::SensorReading reading;
    for (const fs::path& zone : m_zones) {
      const auto limit_uw = number_in(zone / "constraint_0_power_limit_uw");
      if (limit_uw > 0 && first_line(zone / "name") != "dram")
        reading.power_limit_w = reading.power_limit_w.value_or(0) + *limit_uw / 1e6;
    }
    for (const fs::path& thermometer : m_thermometers) {
      if (const auto millidegrees = number_in(thermometer))
        reading.temperature_c = std::max(reading.temperature_c, std::optional(*millidegrees / 1e3));
    }
    // The quickest CPU is one that is working. A few are enough, as each costs a file.
    for (std::size_t index = 0; index < std::min<std::size_t>(m_cpus.size(), 16); ++index) {
      const fs::path cpu = m_cpu_folder / fmt::format("cpu{}", m_cpus[index]);
      if (const auto khz = number_in(cpu / "cpufreq/scaling_cur_freq"))
        reading.clock_mhz = std::max(reading.clock_mhz, std::optional(*khz / 1e3));
    }
    const std::optional<double> throttles = thermal_throttles();
    if (throttles)
      reading.throttle_reasons.emplace(throttles > m_last_throttles ? 1 : 0, "thermal");
    m_last_throttles = throttles;
    return reading;
  }

  [[nodiscard]] std::string absence() const override { return m_absence; }

 private:
  [[nodiscard]] std::optional<double> thermal_throttles() const {
    return number_in(m_cpu_folder /
                     fmt::format("cpu{}/thermal_throttle/package_throttle_count", m_cpus.front()));
  }

  fs::path m_cpu_folder;
  std::vector<int> m_cpus = allowed_cpus();
  std::vector<fs::path> m_zones;
  std::vector<fs::path> m_thermometers;
  std::string m_absence;
  std::optional<double> m_last_throttles = thermal_throttles();
};

}  // namespace

std::unique_ptr<measure::EnergyMeter> make_meter(const fs::path& sysfs) {
  return std::make_unique<RaplMeter>(sysfs);
}

}  // namespace gemmcast::cpu
