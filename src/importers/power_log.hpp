#pragma once

#include <algorithm>
#include <map>

#include "reading.hpp"

namespace gemmcast::importers {

inline const std::string kPowerColumns =
    "gpu name samples duration_s mean_power_w energy_j min_power_w max_power_w mean_clock_mhz";

struct PowerSample {
  /// Empty where the log does not say.
  std::string_view gpu{};
  std::string_view name{};
  std::optional<double> time_s{};
  std::optional<double> power_w{};
  std::optional<double> clock_mhz{};
};

/// `2026/07/18 21:26:02.997`, the ISO form, `20260718 21:26:02`, a time of day alone, or plain
/// seconds.
std::optional<double> parse_time_s(std::string_view text);
/// Throws InputError for any other form.
double required_time_s(std::string_view text);

/// Integrates each GPU's power by the trapezoid rule, in constant memory.
class PowerLog {
 public:
  explicit PowerLog(Reading& reading) : m_reading(reading) {}

  void add(const PowerSample& sample);
  /// One row for each GPU.
  void emit();

 private:
  struct Track {
    std::string gpu{};
    std::string name{};
    std::int64_t rows = 0;
    std::int64_t samples = 0;
    std::int64_t clock_samples = 0;
    std::optional<double> last_s{};
    double last_w = 0, total_w = 0, total_mhz = 0, least_w = 0, most_w = 0;
    double duration_s = 0, energy_j = 0, longest_step_s = 0;
  };

  struct HeldSample {
    std::string name;
    PowerSample sample;
  };

  void release_held();
  void integrate(const PowerSample& sample);
  void start_clock(double first_s);

  Reading& m_reading;
  std::vector<Track> m_tracks;
  std::map<std::string, std::size_t, std::less<>> m_place_of;
  /// The first rows of a log that does not name its GPUs, until their number is clear.
  std::vector<HeldSample> m_held;
  std::size_t m_unnamed_gpus = 0;
  std::size_t m_unnamed_rows = 0;
  std::optional<double> m_first_s;
  double m_from_s = 0;
  double m_to_s = 0;
};

/// In the first column that has one of the spellings. Empty where there is none.
std::string_view named_cell(const std::vector<std::string>& names, const auto& cells,
                            const auto& spellings) {
  const auto at =
      static_cast<std::size_t>(std::ranges::find_first_of(names, spellings) - names.begin());
  return at < std::min(names.size(), cells.size()) ? std::string_view(cells[at])
                                                   : std::string_view();
}

}  // namespace gemmcast::importers
