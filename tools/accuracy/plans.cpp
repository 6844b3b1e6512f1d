#include "plans.hpp"

#include <fmt/format.h>

#include <set>

#include "learn/statistics.hpp"
#include "runs.hpp"

namespace gemmcast::accuracy {
namespace {

/// A run's prediction over its measurement, for each figure.
struct Answer {
  const Cells* row = nullptr;
  std::array<std::optional<double>, 3> ratios{};
  bool is_covered = false;
};
using Answers = std::vector<Answer>;

/// Each of the groups is answered by overheads that were fitted without it.
Answers answers_by(const PublicRuns& runs, const std::string& column, Folds folds) {
  const auto models = held_out_by(
      runs, [&](const Cells& row) { return row.at(column); }, folds);
  Answers answers;
  for (std::size_t at = 0; at < runs.size(); ++at) {
    const MeasuredRun& run = runs[at].tested;
    Answer& answer = answers.emplace_back(Answer{&runs[at].row});
    for (const RunOutcome& outcome : outcomes_of(*models[at], {&run})) {
      const auto figure = std::ranges::find(run.figures, outcome.column, &RunFigure::column);
      answer.ratios.at(static_cast<std::size_t>(figure - run.figures.begin())) =
          outcome.trial.predicted / outcome.trial.measured;
      if (figure->is_of_step) answer.is_covered = outcome.trial.is_covered.value();
    }
  }
  return answers;
}

Answers only(Answers answers, const auto& is_kept) {
  std::erase_if(answers, [&](const Answer& answer) { return !is_kept(*answer.row); });
  return answers;
}

Answers of_sources(const Answers& answers, const std::set<std::string>& sources) {
  return only(answers, [&](const Cells& row) { return sources.contains(row.at("source")); });
}

enum class Statistic : std::uint8_t { mean, median, coverage };

std::string cell_for(const Answers& answers, std::size_t figure, Statistic statistic) {
  std::vector<double> errors;
  double total = 0;
  for (const Answer& answer : answers) {
    if (!answer.ratios[figure]) continue;
    errors.push_back(std::abs(*answer.ratios[figure] - 1));
    total += statistic == Statistic::mean ? errors.back() : answer.is_covered ? 1 : 0;
  }
  if (errors.empty()) return "";
  return fmt::format("{:.1f}%", 100 * (statistic == Statistic::median
                                           ? learn::quantile(errors, 0.5)
                                           : total / static_cast<double>(errors.size())));
}

using Columns = std::vector<std::pair<std::size_t, Statistic>>;

std::string plan_line(const std::string& test, const Answers& answers, const Columns& columns) {
  std::string text = fmt::format("| {} | {} |", test, answers.size());
  for (const auto& [figure, statistic] : columns)
    text += " " + cell_for(answers, figure, statistic) + " |";
  return text + "\n";
}

std::string lines_by_source(const Answers& answers, const Columns& columns) {
  std::set<std::string> sources;
  for (const Answer& answer : answers) sources.insert(answer.row->at("source"));
  std::string text;
  for (const std::string& source : sources)
    text += plan_line("… `" + source + "`", of_sources(answers, {source}), columns);
  return text;
}

}  // namespace

std::string test_training(Bench& bench) {
  using enum Statistic;
  const auto runs = training_runs(bench);
  const Columns columns{{0, mean}, {0, median}, {0, coverage}, {1, median}};
  std::string text =
      "| Test | Settings | Tokens/s, mean | Tokens/s, median | In its 90% interval | Memory, "
      "median |\n|---|--:|--:|--:|--:|--:|\n";
  for (const auto& [test, column, folds] :
       {std::tuple<std::string, std::string, Folds>{
            "Training, models held out", "config", {.of_overheads = 5}},
        {"Training, each lab left out", "source", {.of_intervals = SIZE_MAX}}}) {
    Answers answers = answers_by(runs, column, folds);
    for (Answer& answer : answers) {
      if (answer.row->at("pipeline") != "1") answer.ratios[1].reset();
    }
    text += plan_line(test, answers, columns) + lines_by_source(answers, columns) +
            plan_line("… dense models on healthy clusters",
                      of_sources(answers, {"mosaic", "megatron-sc21", "torchtitan"}), columns);
  }
  return text;
}

}  // namespace gemmcast::accuracy
