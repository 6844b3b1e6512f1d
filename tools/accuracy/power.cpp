#include "power.hpp"

#include <fmt/format.h>

#include <set>

#include "forest/parallel.hpp"
#include "labs.hpp"
#include "learn/statistics.hpp"
#include "networks.hpp"
#include "power/advice.hpp"
#include "store/built_in.hpp"

namespace gemmcast::accuracy {
namespace {

using MeteredRuns = std::vector<Metered>;

struct Answered {
  const Metered* metered;
  double slowdown;
  GpuPower gpu;

  [[nodiscard]] power::Outcome outcome() const {
    return {metered->limit_w, metered->limit_w, slowdown, gpu.mean_w};
  }
  [[nodiscard]] double measured_slowdown() const { return metered->run.measured[0].value_or(1); }
  [[nodiscard]] const std::optional<double>& measured_w() const { return metered->run.measured[1]; }
};
using Sweep = std::vector<Answered>;

std::vector<std::string> sources_of(const MeteredRuns& runs) {
  std::set<std::string> sources;
  for (const Metered& one : runs) sources.insert(one.source);
  return {sources.begin(), sources.end()};
}

MeteredRuns without(MeteredRuns runs, const std::string& source) {
  std::erase_if(runs, [&](const Metered& one) { return one.source == source; });
  return runs;
}

JobModel fitted_to(JobModel model, const MeteredRuns& runs) {
  Runs all;
  for (const Metered& one : runs) all.push_back(&one.run);
  train_power(model, all, 1);
  return model;
}

std::vector<Answered> answers_of(const JobModel& model, const MeteredRuns& runs,
                                 const std::string& source) {
  std::vector<Answered> answers;
  for (const Metered& one : runs) {
    if (one.source != source) continue;
    const auto predicted = one.run.predict(Calibration(model, one.run.standing).overheads());
    answers.push_back({&one, predicted.values[0].value(), predicted.gpu_power.value()});
  }
  return answers;
}

/// Those of power limits that have watts, each with its highest limit first.
std::vector<Sweep> sweeps_of(const std::vector<Answered>& answers) {
  std::map<std::string, Sweep> by_name;
  for (const Answered& one : answers) {
    if (one.metered->sweep.empty() || one.metered->is_clocked || !one.measured_w()) continue;
    by_name[one.metered->sweep].push_back(one);
  }
  std::vector<Sweep> sweeps;
  for (auto& [name, sweep] : by_name) {
    std::ranges::stable_sort(sweep, std::greater(),
                             [](const Answered& one) { return one.metered->limit_w; });
    sweeps.push_back(std::move(sweep));
  }
  return sweeps;
}

double predicted_energy(const Answered& one) { return one.slowdown * one.gpu.mean_w; }
double measured_energy(const Answered& one) {
  return one.measured_slowdown() * one.measured_w().value();
}

void add_errors(const std::vector<Answered>& answers, learn::LabErrors& errors) {
  // A smaller change is lost in the noise.
  constexpr double kLeastChange = 0.1;
  for (const Answered& one : answers) {
    const MeasuredRun& run = one.metered->run;
    // At the limit, the error in what a job would draw does not show.
    if (one.metered->is_at_usual_limit && one.measured_w() &&
        one.gpu.mean_w < 0.95 * run.standing.device->tdp_w)
      errors.add_power(power_scopes_of(*run.standing.device)[0], run.lab,
                       std::log(*one.measured_w() / one.gpu.mean_w));
  }
  for (const Sweep& sweep : sweeps_of(answers)) {
    for (const Answered& one : sweep) {
      const double change = power::foretold_change(sweep[0].outcome(), one.outcome());
      const double error = std::log(measured_energy(one) / measured_energy(sweep[0])) -
                           std::log(predicted_energy(one) / predicted_energy(sweep[0]));
      if (change > kLeastChange)
        errors.add_saving(std::string(kSavingErrorKey), one.metered->run.lab, error / change);
    }
  }
}

/// The built-in overheads, but for the kind that the lab helped to teach, which is fitted again.
JobModel times_without(const PublicRuns& timed, const std::string& source) {
  JobModel model = built_in_jobs();
  std::set<Software::Kind> taught;
  for (const PublicRun& run : timed) {
    if (run.fitted && run.row.at("source") == source)
      taught.insert(run.fitted->standing.software.kind);
  }
  Runs kept;
  for (const PublicRun& run : timed) {
    if (run.fitted && run.row.at("source") != source &&
        taught.contains(run.fitted->standing.software.kind))
      kept.push_back(&*run.fitted);
  }
  for (const auto& [scope, offsets] : train_jobs(kept, 1, false).offsets)
    model.offsets[scope] = offsets;
  return model;
}

/// By column, one value for each row or sweep of a lab.
using Tally = std::map<std::string_view, std::vector<double>>;

void tally_advice(const Sweep& sweep, double saving_error, Tally& tally) {
  const double least = measured_energy(std::ranges::min(sweep, {}, measured_energy));
  tally["chosen"].push_back(measured_energy(std::ranges::min(sweep, {}, predicted_energy)) / least);
  std::vector<power::Outcome> outcomes;
  for (const Answered& one : sweep) outcomes.push_back(one.outcome());
  const std::vector<Tradeoff> tradeoffs =
      power::tradeoffs_of(outcomes[0], outcomes, {saving_error});
  const auto advised = static_cast<std::size_t>(
      std::ranges::find_if(tradeoffs, &Tradeoff::is_least_energy) - tradeoffs.begin());
  tally["advised"].push_back(measured_energy(sweep[advised]) / least);
  if (advised > 0)
    tally["saves"].push_back(measured_energy(sweep[advised]) < measured_energy(sweep[0]) ? 1 : 0);
}

Tally tally_of(const JobModel& model, const std::vector<Answered>& answers) {
  Tally tally;
  for (const Answered& one : answers) {
    const Metered& metered = *one.metered;
    if (!metered.is_highest)
      tally[metered.is_clocked ? "clocked slowdown" : "slowdown"].push_back(
          std::abs(one.slowdown / one.measured_slowdown() - 1));
    if (!one.measured_w()) continue;
    const double error = std::abs(one.gpu.mean_w / *one.measured_w() - 1);
    if (metered.is_clocked) tally["clocked watts"].push_back(error);
    if (!metered.is_at_usual_limit) continue;
    tally["watts"].push_back(error);
    tally["covered"].push_back(one.gpu.interval_w.contains(*one.measured_w()) ? 1 : 0);
    tally["width"].push_back(one.gpu.interval_w.high / one.gpu.interval_w.low);
  }
  const auto saving = model.error_ranges.find(kSavingErrorKey);
  for (const Sweep& sweep : sweeps_of(answers))
    tally_advice(sweep, saving == model.error_ranges.end() ? 0 : saving->second.high, tally);
  return tally;
}

struct PowerColumn {
  std::string_view heading, figure;
  enum class Form : std::uint8_t { percent, ratio, worst_ratio } form = Form::percent;
  bool needs_errors = false;
};

/// Each lab counts once.
std::string power_cell(const PowerColumn& column, std::span<const Tally> labs) {
  using Form = PowerColumn::Form;
  std::vector<double> values;
  for (const Tally& lab : labs) {
    if (!lab.contains(column.figure)) continue;
    const std::vector<double>& own = lab.at(column.figure);
    values.push_back(column.form == Form::worst_ratio ? std::ranges::max(own) : learn::mean(own));
  }
  if (values.empty()) return "";
  if (column.form == Form::percent) return fmt::format("{:.1f}%", 100 * learn::mean(values));
  return fmt::format("{:.2f}",
                     column.form == Form::ratio ? learn::mean(values) : std::ranges::max(values));
}

std::string power_table(const std::string& test, std::vector<PowerColumn> columns, bool has_errors,
                        const std::vector<std::string>& sources, std::span<const Tally> labs) {
  std::erase_if(columns,
                [&](const PowerColumn& column) { return column.needs_errors && !has_errors; });
  std::string header = "| Test |", rule = "|---|", lines;
  for (const PowerColumn& column : columns) {
    header += fmt::format(" {} |", column.heading);
    rule += "--:|";
  }
  const auto add = [&](const std::string& label, std::span<const Tally> among) {
    if (power_cell(columns[0], among).empty()) return;
    lines += "| " + label + " |";
    for (const PowerColumn& column : columns) lines += " " + power_cell(column, among) + " |";
    lines += "\n";
  };
  add(test, labs);
  for (std::size_t at = 0; at < labs.size(); ++at)
    add("… `" + sources[at] + "`", labs.subspan(at, 1));
  return header + "\n" + rule + "\n" + lines;
}

}  // namespace

JobModel with_power(JobModel times, const MeteredRuns& runs) {
  learn::LabErrors errors;
  for (const std::string& source : sources_of(runs))
    add_errors(answers_of(fitted_to(times, without(runs, source)), runs, source), errors);
  errors.store_in(times.error_ranges, 0.75);
  return fitted_to(std::move(times), runs);
}

std::string test_power(Bench& bench) {
  using enum PowerColumn::Form;
  PublicRuns timed = serving_runs(bench);
  const MeteredRuns runs = metered_runs(bench, power_lab_runs(bench), timed);
  std::ranges::move(network_runs(bench), std::back_inserter(timed));
  const std::vector<std::string> sources = sources_of(runs);
  // Errors take a further fit for each pair of labs.
  const bool has_errors = !bench.is_quick();
  std::vector<Tally> labs(sources.size());
  forest::parallel_for(sources.size(), forest::available_threads(), [&](std::size_t at) {
    const JobModel times = times_without(timed, sources[at]);
    const MeteredRuns others = without(runs, sources[at]);
    const JobModel model = has_errors ? with_power(times, others) : fitted_to(times, others);
    labs[at] = tally_of(model, answers_of(model, runs, sources[at]));
  });
  const auto table = [&](const std::string& test, const std::vector<PowerColumn>& columns) {
    return power_table(test, columns, has_errors, sources, labs);
  };
  return table("Watts at the usual limit", {{"Mean error", "watts"},
                                            {"Inside the interval", "covered", percent, true},
                                            {"Its width, at most", "width", worst_ratio, true}}) +
         "\n" +
         table("Along a sweep of limits",
               {{"Slowdown, mean error", "slowdown"},
                {"Energy at the predicted least, over the least", "chosen", ratio},
                {"… worst sweep", "chosen", worst_ratio},
                {"Energy at the advised limit, over the least", "advised", ratio, true},
                {"Advised limits that save", "saves", percent, true}}) +
         "\n" +
         table("At locked clocks", {{"Watts, mean error", "clocked watts"},
                                    {"Slowdown, mean error", "clocked slowdown"}}) +
         (bench.is_quick() ? "" : "\n" + test_metered_gemms(bench));
}

}  // namespace gemmcast::accuracy
