#include "relevance.hpp"

#include <fmt/format.h>

#include <set>

#include "core/text.hpp"
#include "store/built_in.hpp"
#include "store/history.hpp"

namespace gemmcast::app {
namespace {

/// From a scope of jobs.
std::string software_text(std::string_view scope) {
  const std::vector<std::string_view> parts = split(scope, '|');
  if (parts[0] != "serving" && parts[0] != "training") return fmt::format("{} networks", parts[0]);
  const bool serves = parts[0] == "serving";
  if (parts.size() < 2 || parts[1].empty())
    return fmt::format("{} with no {}", parts[0], serves ? "--engine" : "--framework");
  return fmt::format("{} with {} {}", parts[0], serves ? "--engine" : "--framework",
                     printable(parts[1]));
}

}  // namespace

Relevance::Relevance(const Model& model) : m_jobs(model.jobs) {
  m_is_calibration =
      model.history && model.history->starts_from_built_in && &model != &built_in_model();
  if (!m_is_calibration || model.history->fits.empty()) return;
  for (const auto& [scope, offsets] : model.offsets) {
    const auto& usual = model_for(built_in_model(), learn::family_of_scope(scope)).offsets;
    if (const auto found = usual.find(scope); found == usual.end() || found->second != offsets)
      m_own_scopes.emplace_back(scope);
  }
}

bool Relevance::has_rows_of(const learn::Family* family, const Device& device) const {
  return std::ranges::any_of(m_own_scopes, [&](std::string_view scope) {
    return std::ranges::count(split(scope, '|'), device.name) > 0 &&
           (family == nullptr || &learn::family_of_scope(scope) == family);
  });
}

std::optional<std::string> Relevance::doubt_of(const learn::Family& family,
                                               const Device& device) const {
  if (!m_is_calibration || has_rows_of(&family, device)) return std::nullopt;
  return fmt::format(
      "the model does not apply: it has no rows of this operation on {}, so the answer is the "
      "built-in one",
      device.name);
}

std::optional<std::string> Relevance::doubt_of(const Software& software,
                                               const Device& device) const {
  if (!m_is_calibration) return std::nullopt;
  const auto [kind, named, on_device] = scopes_of(software, device);
  const auto knows = [&](const std::string& scope) {
    return m_jobs.offsets.contains(scope) || m_jobs.stated.contains(scope);
  };
  if (knows(named) || m_jobs.coverage.contains(on_device) || m_jobs.stated.contains(kind))
    return std::nullopt;
  std::set<std::string> learnt;
  for (const auto& [scope, runs] : m_jobs.coverage) {
    if (!scope.starts_with(power_scopes_of(device)[0])) learnt.insert(software_text(scope));
  }
  for (const auto& [scope, values] : m_jobs.stated) learnt.insert(software_text(scope));
  const std::string mismatch = fmt::format("it has learnt {}, and this is {}",
                                           fmt::join(learnt, "; "), software_text(named));
  if (knows(kind))
    return "the model applies only in what its software shares with other software: " + mismatch;
  if (knows(power_scopes_of(device)[1]))
    return "the model applies only in its board's power: " + mismatch;
  if (has_rows_of(nullptr, device)) return std::nullopt;
  return fmt::format("the model does not apply, so the answer is the built-in one: {}",
                     learnt.empty() ? "it has no rows of " + device.name : mismatch);
}

}  // namespace gemmcast::app
