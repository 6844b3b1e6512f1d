#include "screening.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <unordered_map>

#include "family.hpp"
#include "gemmcast/error.hpp"
#include "labs.hpp"
#include "statistics.hpp"

namespace gemmcast {
namespace {

using namespace learn;

// Two runs of one kernel rarely differ by a tenth.
constexpr double kMostDisagreement = 1.25;

using Problem = std::string_view;

std::optional<Problem> runtime_problem(const Measurement& row) {
  // Judged as a burst: a run that is labelled cold may still have found its operands in L2.
  Query warm = row.query;
  warm.regime = Regime::burst;
  if (row.runtime_ms * kMostOverPeak < family_of(warm).least_ms(warm))
    return "above the device's peak rate or bandwidth; left out (check the units, dtype and "
           "device)";
  if (row.contended) return "contended (x_clean is 0: another job shared the device); left out";
  // A first launch costs about 5 ms, which only a kernel that needs several itself can carry.
  if (row.has_first_launch && family_of(warm).least_ms(warm) < 3)
    return "too short for timings that include a first launch; left out";
  return std::nullopt;
}

std::optional<Problem> power_problem(const Measurement& row) {
  if (!row.power_w) return std::nullopt;
  if (row.has_lagging_power && row.runtime_ms < 0.1)
    return "too short for the source's one-second power average; the time alone is used";
  const Device& device = *row.query.device;
  if (*row.power_w > 1.25 * device.max_power_limit_w || *row.power_w < 0.3 * device.idle_w)
    return "with a power that the device cannot draw; the time alone is used";
  return std::nullopt;
}

Measurement merge(const Rows& duplicates, Findings& findings) {
  std::vector<double> runtimes_ms;
  std::vector<double> powers_w;
  for (const Measurement* row : duplicates) {
    runtimes_ms.push_back(row->runtime_ms);
    if (const auto problem = power_problem(*row)) {
      findings.note(*problem, row->location());
    } else if (row->power_w) {
      powers_w.push_back(*row->power_w);
    }
  }
  Measurement merged = *duplicates.front();
  merged.power_w = powers_w.empty() ? std::nullopt : std::optional(quantile(powers_w, 0.5));
  merged.runtime_ms = quantile(runtimes_ms, 0.5);
  const double quickest_ms = quantile(runtimes_ms, 0);
  // Two rows cannot outvote each other, and interference only ever slows a run.
  if (duplicates.size() == 2 && quantile(runtimes_ms, 1) > kMostDisagreement * quickest_ms)
    merged.runtime_ms = quickest_ms;
  for (const Measurement* row : duplicates) {
    const double ratio = row->runtime_ms / merged.runtime_ms;
    if (std::max(ratio, 1 / ratio) > kMostDisagreement)
      findings.note(
          "among duplicates that disagree by over 25%, perhaps contended; the median is used",
          row->location());
  }
  return merged;
}

}  // namespace

void Findings::note(std::string_view problem, const std::string& location) {
  auto& [count, examples] = m_rows[std::string(problem)];
  if (++count <= 3) examples.push_back(location);
}

std::vector<Finding> Findings::list() const {
  std::vector<Finding> findings;
  for (const auto& [problem, rows] : m_rows) {
    const auto& [count, examples] = rows;
    findings.push_back(
        {count, fmt::format("{} row{} {}: {}{}", count, count == 1 ? "" : "s", problem,
                            fmt::join(examples, ", "), count > examples.size() ? ", ..." : "")});
  }
  return findings;
}

void Findings::refuse(const std::vector<Finding>& findings) {
  std::string message = "there are no usable rows to learn from";
  for (const Finding& finding : findings) message += "; " + finding.sentence;
  throw InputError(message);
}

bool has_sound_power(const Measurement& row) { return row.power_w && !power_problem(row); }

Screened screen(const Rows& rows) {
  return screen_by_lab(rows, std::vector<std::uint32_t>(rows.size()));
}

Screened learn::screen_by_lab(const Rows& rows, std::span<const std::uint32_t> labs) {
  Findings findings;
  std::vector<std::pair<Rows, std::uint32_t>> groups;
  std::unordered_map<std::uint64_t, std::size_t> group_of_query;
  for (std::size_t index = 0; index < rows.size(); ++index) {
    const Measurement* row = rows[index];
    if (const auto problem = runtime_problem(*row)) {
      findings.note(*problem, row->location());
      continue;
    }
    const std::size_t group =
        group_of_query.try_emplace(query_fingerprint(row->query) + labs[index], groups.size())
            .first->second;
    if (group == groups.size()) groups.emplace_back(Rows{}, labs[index]);
    groups[group].first.push_back(row);
  }
  Screened screened;
  screened.rows.reserve(groups.size());
  for (const auto& [duplicates, lab] : groups)
    screened.rows.emplace_back(merge(duplicates, findings)).query.lab = lab;
  screened.findings = findings.list();
  return screened;
}

}  // namespace gemmcast
