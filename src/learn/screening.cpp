#include "gemmcast/model/screening.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <unordered_map>

#include "family.hpp"
#include "labs.hpp"
#include "statistics.hpp"

namespace gemmcast {
namespace {

using namespace learn;

// Consumer boards run up to about 15% above their nominal boost clock.
constexpr double kMostOverPeak = 1.2;
// Two runs of one kernel rarely differ by a tenth.
constexpr double kMostDisagreement = 1.25;

class Findings {
 public:
  void note(Problem problem, const Measurement& row) {
    Finding& finding = m_by_problem[problem];
    finding.problem = problem;
    if (++finding.rows <= 3) finding.examples.push_back(row.location());
  }

  [[nodiscard]] std::vector<Finding> list() const {
    std::vector<Finding> findings;
    for (const auto& [problem, finding] : m_by_problem) findings.push_back(finding);
    return findings;
  }

 private:
  std::map<Problem, Finding> m_by_problem;
};

std::optional<Problem> runtime_problem(const Measurement& row) {
  // Judged as a burst: a run that is labelled cold may still have found its operands in L2.
  Query warm = row.query;
  warm.regime = Regime::burst;
  if (row.runtime_ms * kMostOverPeak < family_of(warm).least_ms(warm)) return Problem::above_peak;
  if (row.contended) return Problem::contended;
  // A first launch costs about 5 ms, which only a kernel that needs several itself can carry.
  if (row.has_first_launch && family_of(warm).least_ms(warm) < 3) return Problem::first_launch;
  return std::nullopt;
}

std::optional<Problem> power_problem(const Measurement& row) {
  if (!row.power_w) return std::nullopt;
  if (row.has_lagging_power && row.runtime_ms < 0.1) return Problem::lagging_power;
  const Device& device = *row.query.device;
  if (*row.power_w > 1.25 * device.max_power_limit_w || *row.power_w < 0.3 * device.idle_w)
    return Problem::impossible_power;
  return std::nullopt;
}

Measurement merge(const Rows& duplicates, Findings& findings) {
  std::vector<double> runtimes_ms;
  std::vector<double> powers_w;
  for (const Measurement* row : duplicates) {
    runtimes_ms.push_back(row->runtime_ms);
    if (const auto problem = power_problem(*row)) {
      findings.note(*problem, *row);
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
      findings.note(Problem::duplicates_disagree, *row);
  }
  return merged;
}

}  // namespace

std::string describe(const Finding& finding) {
  static constexpr std::array<std::string_view, 6> kSentences{
      "above the device's peak rate or bandwidth; left out (check the units, dtype and device)",
      "contended (x_clean is 0: another job shared the device); left out",
      "among duplicates that disagree by over 25%, perhaps contended; the median is used",
      "too short for timings that include a first launch; left out",
      "with a power that the device cannot draw; the time alone is used",
      "too short for the source's one-second power average; the time alone is used"};
  return fmt::format("{} row{} {}: {}{}", finding.rows, finding.rows == 1 ? "" : "s",
                     kSentences[static_cast<std::size_t>(finding.problem)],
                     fmt::join(finding.examples, ", "),
                     finding.rows > finding.examples.size() ? ", ..." : "");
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
      findings.note(*problem, *row);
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
