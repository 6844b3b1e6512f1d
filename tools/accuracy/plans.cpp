#include "plans.hpp"

#include <fmt/format.h>

#include <set>

#include "learn/statistics.hpp"
#include "runs.hpp"

namespace gemmcast::accuracy {
namespace {

/// Errors of one run, where it has that figure.
struct Answer {
  std::string source;
  std::optional<double> rate{}, memory{};
  bool is_covered = false;
};
using Answers = std::vector<Answer>;

/// Each of the groups is answered by overheads that were fitted without it.
Answers answers_by(const PublicRuns& runs, const std::string& column, Folds folds) {
  const auto models = held_out_by(
      runs, [&](const Cells& row) { return row.at(column); }, folds);
  Answers answers;
  for (std::size_t at = 0; at < runs.size(); ++at) {
    Answer& answer = answers.emplace_back(Answer{runs[at].row.at("source")});
    for (const RunOutcome& outcome : outcomes_of(*models[at], {&runs[at].tested})) {
      const double error = std::abs(outcome.trial.predicted / outcome.trial.measured - 1);
      if (outcome.column.starts_with("peak_memory") && runs[at].row.at("pipeline") == "1")
        answer.memory = error;
      if (outcome.column != "tokens_per_s") continue;
      answer.rate = error;
      answer.is_covered = outcome.trial.is_covered.value();
    }
  }
  return answers;
}

using Figures = std::array<std::vector<double>, 5>;

std::string cells_of(const Figures& figures) {
  std::string text;
  for (const std::vector<double>& values : figures)
    text += values.empty() ? " |" : fmt::format(" {:.1f}% |", 100 * learn::mean(values));
  return text + "\n";
}

/// A line for the labs together, each counting once, and then one for each.
std::string lines_of(const std::string& test, const Answers& answers,
                     const std::set<std::string>& sources) {
  Figures all;
  std::size_t count = 0;
  std::string lines;
  for (const std::string& source : sources) {
    std::vector<double> rates, memories, covered;
    for (const Answer& answer : answers) {
      if (answer.source != source) continue;
      if (answer.memory) memories.push_back(*answer.memory);
      if (!answer.rate) continue;
      rates.push_back(*answer.rate);
      covered.push_back(answer.is_covered ? 1 : 0);
    }
    Figures own;
    if (!rates.empty())
      own = {{{learn::mean(rates)}, {learn::quantile(rates, 0.5)}, {learn::mean(covered)}}};
    if (!memories.empty()) {
      own[3] = {learn::mean(memories)};
      own[4] = {learn::quantile(memories, 0.5)};
    }
    for (std::size_t at = 0; at < own.size(); ++at)
      std::ranges::copy(own.at(at), std::back_inserter(all.at(at)));
    const auto settings =
        static_cast<std::size_t>(std::ranges::count(answers, source, &Answer::source));
    count += settings;
    lines += fmt::format("| … `{}` | {} |", source, settings) + cells_of(own);
  }
  return fmt::format("| {} | {} |", test, count) + cells_of(all) + lines;
}

/// Nothing of memory is fitted, so the built-in model answers.
std::string fit_lines(const Bench& bench, const std::set<std::string>& sources) {
  std::map<std::string, std::vector<double>> foretold;
  std::vector<double> failures;
  std::vector<std::string> columns;
  const auto take = [&](const Row& row) {
    const auto cell = [&](const char* name) {
      return row.at(static_cast<std::size_t>(std::ranges::find(columns, name) - columns.begin()));
    };
    const std::string source(std::get<Verbatim>(cell("source")).text);
    const bool fitted = std::get<Verbatim>(cell("fits")).text == "1";
    if (!sources.contains(source)) return;
    foretold[source].push_back(std::get<bool>(cell("pred_fits")) == fitted ? 1 : 0);
    if (!fitted) failures.push_back(foretold[source].back());
  };
  Session().plan({bench.folder() + "/field/training.csv.gz"}, TrainingRequest{},
                 {[&](const std::vector<std::string>& names) { columns = names; }, take});
  std::vector<double> shares;
  shares.reserve(foretold.size());
  for (const auto& [source, own] : foretold) shares.push_back(learn::mean(own));
  return fmt::format(
      "\n| Test | Labs | Foretold | Runs that ran out of memory | … foretold "
      "|\n|---|--:|--:|--:|--:|\n"
      "| Whether a fine-tune fits | {} | {:.1f}% | {} | {:.1f}% |\n",
      shares.size(), 100 * learn::mean(shares), failures.size(), 100 * learn::mean(failures));
}

}  // namespace

std::string test_training(Bench& bench) {
  const std::set<std::string> fine_tuning{"answer-ai", "ibm-tuning", "ms-swift", "peft",
                                          "torchtune"};
  const std::set<std::string> pretraining{"ibm-fsdp", "megatron-sc21",   "mosaic",
                                          "nanotron", "nvidia-megatron", "torchtitan"};
  const auto runs = training_runs(bench);
  const Answers unseen = answers_by(runs, "source", {.of_intervals = SIZE_MAX});
  return "| Test | Settings | Tokens/s, mean | Tokens/s, median | In its 90% interval | Memory, "
         "mean | Memory, "
         "median |\n|---|--:|--:|--:|--:|--:|--:|\n" +
         lines_of("Fine-tunes, each lab left out", unseen, fine_tuning) +
         lines_of("Pretraining, each lab left out", unseen, pretraining) +
         lines_of("Pretraining, models held out", answers_by(runs, "config", {.of_overheads = 5}),
                  pretraining) +
         fit_lines(bench, fine_tuning);
}

}  // namespace gemmcast::accuracy
