#include <fmt/format.h>

#include "forest/random.hpp"
#include "gemmcast/error.hpp"
#include "runs.hpp"

namespace gemmcast::app {
namespace {

/// Runs with the same key are held out together. A shape is a run's settings, and weights its
/// model.
std::string group_of(const StoredRuns& stored, std::size_t index, Split split) {
  std::string key = split == Split::random ? std::to_string(index) : "";
  for (const auto& [name, text] : stored.runs[index]) {
    // A setting's name has dashes, as its flag does.
    const bool is_figure = name.find('_') != std::string::npos;
    if (split == Split::device    ? name == "device"
        : split == Split::weights ? name == "config" || name == "network"
                                  : !is_figure && name != "device")
      key += fmt::format("{}={} ", name, text);
  }
  return key;
}

/// For each run. Five folds, or one for each device, or fewer when there are fewer groups.
std::vector<std::size_t> folds_of(const StoredRuns& stored, Split split, std::uint64_t seed) {
  std::map<std::string, std::vector<std::size_t>> by_key;
  for (std::size_t index = 0; index < stored.runs.size(); ++index)
    by_key[group_of(stored, index, split)].push_back(index);
  if (by_key.size() < 2)
    throw InputError(
        "the runs form a single group under this split, so none can be held out: to score a model, "
        "pass --model");
  std::vector<std::vector<std::size_t>> groups;
  groups.reserve(by_key.size());
  for (auto& [key, group] : by_key) groups.push_back(std::move(group));
  forest::Random(seed, groups.size()).shuffle(groups);
  std::vector<std::size_t> folds(stored.runs.size());
  for (std::size_t at = 0; at < groups.size(); ++at) {
    for (const std::size_t index : groups[at]) folds[index] = split == Split::device ? at : at % 5;
  }
  return folds;
}

/// Of each measured figure.
struct Tested {
  std::string location, column, device;
  Trial trial;
};

void add_tested(Session& session, StoredRuns& stored, std::vector<Tested>& all) {
  RunReader reader(session, stored);
  for (std::size_t index = 0; index < stored.runs.size(); ++index) {
    const MeasuredRun run = reader.run_of(index);
    for (const RunOutcome& one : outcomes_of(session.model().jobs, {&run}))
      all.push_back({run.location, std::string(one.column), run.standing.device->name, one.trial});
  }
}

std::vector<Tested> held_out(const StoredRuns& stored, const EvaluateRequest& request,
                             std::uint64_t seed, const Session& session, int threads) {
  const std::vector<std::size_t> folds =
      folds_of(stored, request.split.value_or(Split::shape), seed);
  const std::size_t count =
      std::min<std::size_t>(std::ranges::max(folds) + 1, request.folds.value_or(INT32_MAX));
  const auto model = std::make_shared<Model>(session.model());
  std::vector<Tested> all;
  for (std::size_t fold = 0; fold < count; ++fold) {
    StoredRuns kept{.workloads = stored.workloads};
    StoredRuns tested{.workloads = stored.workloads};
    for (std::size_t index = 0; index < folds.size(); ++index) {
      StoredRuns& part = folds[index] == fold ? tested : kept;
      part.runs.push_back(stored.runs[index]);
      part.locations.push_back(stored.locations[index]);
    }
    Findings ignored;
    fit_runs(model, std::move(kept), session, threads, ignored);
    Session trial = session.with_model(model);
    add_tested(trial, tested, all);
  }
  return all;
}

std::vector<Score> scores_of(const std::vector<Tested>& all) {
  std::map<std::string_view, std::vector<Trial>> by_column;
  for (const Tested& one : all) by_column[one.column].emplace_back(one.trial).device = one.device;
  std::vector<Score> scores;
  for (const RunFigures figures : {network_figures(), serving_figures(), training_figures()}) {
    for (const RunFigure& figure : figures)
      add_scores(figure.column, std::exchange(by_column[figure.column], {}), scores);
  }
  return scores;
}

Table worst_of(std::vector<Tested> all) {
  constexpr std::size_t kListed = 10;
  std::ranges::stable_sort(all, std::greater(), [](const Tested& one) {
    return std::abs(std::log(one.trial.predicted / one.trial.measured));
  });
  Table table{"worst_rows", {"row", "device", "target", "measured", "predicted", "error_pct"}, {}};
  for (const auto& [location, column, device, trial] :
       std::span(all).first(std::min(kListed, all.size())))
    table.rows.push_back({location, device, column, trial.measured, trial.predicted,
                          100 * (trial.predicted / trial.measured - 1)});
  return table;
}

}  // namespace

EvaluateResult evaluate_runs(StoredRuns stored, const EvaluateRequest& request, Session& session,
                             int threads) {
  Session quiet = session;
  quiet.options().listener = {};
  std::vector<Tested> first;
  std::vector<std::vector<Score>> repeats;
  if (request.scores_model) add_tested(quiet, stored, first);
  for (int repeat = 0; repeat < request.repeats.value_or(1) && !request.scores_model; ++repeat) {
    std::vector<Tested> all =
        held_out(stored, request, request.training.seed + repeat, quiet, threads);
    repeats.push_back(scores_of(all));
    if (repeat == 0) first = std::move(all);
  }
  return {request.scores_model ? scores_of(first) : averaged(repeats),
          worst_of(first),
          {"feature_importance", {"target", "feature", "importance_pct"}, {}}};
}

}  // namespace gemmcast::app
