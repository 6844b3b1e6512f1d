#include "power_log.hpp"

#include <date/date.h>
#include <fmt/format.h>

#include <algorithm>
#include <chrono>
#include <cmath>
#include <numeric>
#include <sstream>

namespace gemmcast::importers {
namespace {

constexpr double kDayS = 86400;

/// nvidia-smi prints its GPUs in turn, with far less time between them than between rounds.
std::size_t gpus_in_turn(const std::vector<double>& times_s) {
  for (std::size_t gpus = 2; gpus <= 16 && gpus <= times_s.size(); ++gpus) {
    double most_within_s = 0;
    double least_between_s = HUGE_VAL;
    for (std::size_t at = 1; at < times_s.size(); ++at) {
      const double step_s = times_s[at] - times_s[at - 1];
      if (at % gpus == 0) {
        least_between_s = std::min(least_between_s, step_s);
      } else {
        most_within_s = std::max(most_within_s, std::abs(step_s));
      }
    }
    const bool has_rounds =
        times_s.size() >= 3 * gpus || (times_s.size() % gpus == 0 && most_within_s < 0.01);
    if (has_rounds && least_between_s > 2 * most_within_s) return gpus;
  }
  return 1;
}

std::optional<double> parse_minute_s(const std::string& text) {
  for (const char* format : {"%Y/%m/%d %R", "%F %R", "%FT%R", "%Y%m%d %R"}) {
    date::sys_seconds time{};
    std::istringstream stream(text);
    if (stream >> date::parse(format, time) && time >= date::sys_seconds{})
      return static_cast<double>(time.time_since_epoch().count());
  }
  std::chrono::seconds since_midnight{};
  std::istringstream stream(text);
  if (text.size() > 5 || !(stream >> date::parse("%R", since_midnight))) return std::nullopt;
  return static_cast<double>(since_midnight.count());
}

}  // namespace

std::optional<double> parse_time_s(std::string_view text) {
  text = trim(text);
  const std::size_t colon = text.find(':');
  if (colon == text.npos) return loose_number(text);
  const std::size_t last_colon = text.find(':', colon + 1);
  if (last_colon == text.npos || text.ends_with('M')) return std::nullopt;  // AM and PM.
  // Parsing a date takes longer than all the rest of a line, and most lines repeat their minute.
  thread_local std::pair<std::string, std::optional<double>> minute;
  if (const std::string_view start = text.substr(0, last_colon); start != minute.first)
    minute = {std::string(start), parse_minute_s(std::string(start))};
  text.remove_prefix(last_colon + 1);
  const auto* end = std::ranges::find_if(
      text, [](char letter) { return letter > '9' || letter < ',' || letter == '-'; });
  const std::optional<double> seconds = loose_number({text.begin(), end});
  return minute.second && seconds ? std::optional(*minute.second + *seconds) : std::nullopt;
}

double required_time_s(std::string_view text) {
  const std::optional<double> time_s = parse_time_s(text);
  if (!time_s)
    throw InputError("the time " + quote(text) +
                     " is not in a form that is read, such as 2026/07/18 21:26:02.997");
  return *time_s;
}

void PowerLog::add(const PowerSample& sample) {
  constexpr std::size_t kRowsToHold = 96;
  if (!sample.gpu.empty()) return integrate(sample);
  if (m_unnamed_gpus == 0) {
    m_held.push_back({std::string(sample.name), sample});
    if (m_held.size() == kRowsToHold) release_held();
    return;
  }
  const std::string gpu = std::to_string(m_unnamed_rows++ % m_unnamed_gpus);
  integrate({gpu, sample.name, sample.time_s, sample.power_w, sample.clock_mhz});
}

void PowerLog::release_held() {
  std::vector<double> times_s;
  for (const HeldSample& held : m_held) {
    if (held.sample.time_s) times_s.push_back(*held.sample.time_s);
  }
  m_unnamed_gpus = gpus_in_turn(times_s);
  if (m_unnamed_gpus > 1)
    m_reading.note(
        fmt::format("it has no index column, and its times show {} GPUs in turn", m_unnamed_gpus));
  for (HeldSample& held : std::exchange(m_held, {})) {
    held.sample.name = held.name;
    add(held.sample);
  }
}

void PowerLog::start_clock(double first_s) {
  m_first_s = first_s;
  const auto edge_s = [&](const std::optional<std::string>& text, std::string_view flag,
                          double open_s) {
    if (!text) return open_s;
    const std::optional<double> time_s =
        parse_time_s(text->ends_with('s') ? text->substr(0, text->size() - 1) : *text);
    if (!time_s)
      throw InputError(fmt::format(
          "{} {} is neither seconds from the start nor a time such as '2026/07/18 21:26:02'", flag,
          quote(*text)));
    if (!has(*text, ":")) return *time_s;
    // Where either side lacks a date, the time of day is taken on the log's first day.
    return *time_s < 2 * kDayS || first_s < 2 * kDayS
               ? std::fmod(*time_s, kDayS) - std::fmod(first_s, kDayS)
               : *time_s - first_s;
  };
  m_from_s = edge_s(m_reading.options.from, "--from", -HUGE_VAL);
  m_to_s = edge_s(m_reading.options.to, "--to", HUGE_VAL);
  if (m_to_s <= m_from_s) throw InputError("--to must be after --from");
}

void PowerLog::integrate(const PowerSample& sample) {
  constexpr std::size_t kMostGpus = 4096;
  const ImportOptions& options = m_reading.options;
  auto place = m_place_of.find(sample.gpu);
  if (place == m_place_of.end()) {
    if (m_tracks.size() == kMostGpus || sample.gpu.size() > 256)
      throw InputError("the GPU column holds over 4,096 names, or one of over 256 bytes");
    place = m_place_of.emplace(sample.gpu, m_tracks.size()).first;
    m_tracks.push_back({std::string(sample.gpu), std::string(sample.name.substr(0, 256))});
  }
  Track& track = m_tracks[place->second];
  std::optional<double> time_s = sample.time_s;
  if (!time_s && options.interval_s) time_s = static_cast<double>(track.rows) * *options.interval_s;
  ++track.rows;
  if (!time_s && (options.from || options.to))
    throw InputError("a window needs times, and the log has none: pass --interval");
  if (time_s && !m_first_s) start_clock(*time_s);
  if (time_s) *time_s -= *m_first_s;
  // A time of day starts again at midnight.
  if (time_s && track.last_s && *m_first_s<kDayS&& * track.last_s - *time_s> kDayS / 2)
    *time_s += kDayS * std::round((*track.last_s - *time_s) / kDayS);

  const bool is_inside = !time_s || (*time_s >= m_from_s && *time_s <= m_to_s);
  if (is_inside && sample.clock_mhz) {
    track.total_mhz += *sample.clock_mhz;
    ++track.clock_samples;
  }
  if (!sample.power_w) return;
  const double power_w = *sample.power_w;
  if (is_inside) {
    track.least_w = track.samples++ == 0 ? power_w : std::min(track.least_w, power_w);
    track.most_w = std::max(track.most_w, power_w);
    track.total_w += power_w;
    if (options.on_power) options.on_power(track.gpu, time_s.value_or(track.rows - 1), power_w);
  }
  if (time_s && track.last_s) {
    const double step_s = *time_s - *track.last_s;
    const double begin_s = std::max(*track.last_s, m_from_s);
    const double end_s = std::min(*time_s, m_to_s);
    if (step_s < 0) m_reading.skip("went back in time, so that step is not counted");
    if (end_s > begin_s) {
      track.energy_j +=
          (end_s - begin_s) * std::lerp(track.last_w, power_w,
                                        (std::midpoint(begin_s, end_s) - *track.last_s) / step_s);
      track.duration_s += end_s - begin_s;
      track.longest_step_s = std::max(track.longest_step_s, step_s);
    }
  }
  track.last_s = time_s;
  track.last_w = power_w;
}

void PowerLog::emit() {
  if (!m_held.empty()) release_held();
  if (m_tracks.empty()) m_reading.note("it holds no sample");
  for (const Track& track : m_tracks) {
    const auto index = whole_number(track.gpu);
    const auto samples = static_cast<double>(track.samples);
    m_reading.set("gpu", index ? Cell{*index} : Cell{track.gpu})
        .set_text("name", track.name)
        .set("samples", track.samples);
    if (track.clock_samples > 0)
      m_reading.set("mean_clock_mhz", track.total_mhz / static_cast<double>(track.clock_samples));
    if (track.samples > 0)
      m_reading.set("mean_power_w", track.total_w / samples)
          .set("min_power_w", track.least_w)
          .set("max_power_w", track.most_w);
    if (track.duration_s > 0) {
      m_reading.set("duration_s", track.duration_s)
          .set("energy_j", track.energy_j)
          .set("mean_power_w", track.energy_j / track.duration_s);
      if (track.longest_step_s > 10 && track.samples > 2 &&
          track.longest_step_s > 10 * (track.duration_s - track.longest_step_s) / (samples - 2))
        m_reading.note(fmt::format(
            "a gap of {:.0f} s is bridged by a straight line: leave it out with --from or --to",
            track.longest_step_s));
    } else {
      m_reading.note(track.samples == 0
                         ? (track.last_s ? "the window holds no sample"
                                         : "it has no power readings, so no energy can be given")
                     : m_first_s ? "one moment gives no energy"
                                 : "it has no times, so no energy can be given: pass --interval "
                                   "(dmon's default is 1s)");
    }
    m_reading.emit();
  }
}

}  // namespace gemmcast::importers
