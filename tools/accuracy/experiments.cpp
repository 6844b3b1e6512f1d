#include "experiments.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <set>

#include "forest/random.hpp"
#include "ops/gemm/constants.hpp"
#include "ops/gemm/paper.hpp"
#include "sources.hpp"

namespace gemmcast::accuracy {
namespace {

using Names = std::set<std::string>;

auto on_devices(Names names) {
  return [names = std::move(names)](const Measurement& row) {
    return names.contains(row.query.device->name);
  };
}

bool is_bf16(const Measurement& row) { return row.query.gemm.dtype == Dtype::bf16; }
bool is_their_training_row(const Measurement& row) { return row.source.ends_with("-train"); }

}  // namespace

void Experiments::report(const std::string& test, const Contest& contest, Target target) {
  m_figures.push_back(figure_of(test, contest, target));
}

void Experiments::add_detail(const std::vector<Figure>& figures) {
  m_figures.insert(m_figures.end(), figures.begin(), figures.end());
}

std::string Experiments::run() {
  const std::string reproduction = reproduce_paper();
  test_paper_rows();
  const Rows five_devices =
      where(where(m_bench.read("aiconfigurator"), is_bf16),
            on_devices({"a100-sxm-80gb", "h100-sxm", "h200-sxm", "b200", "l40s"}));
  const std::string learners = test_new_shapes(five_devices);
  test_new_devices(five_devices);
  test_published_splits();
  const std::string power_folds = test_power();
  if (!m_bench.is_quick()) {
    test_quantised();
    test_built_in_recipe();
  }
  return fmt::format("{}\n{}\n\n{}\n\n### The paper, reproduced\n\n{}", markdown_table(m_figures),
                     power_folds, learners, reproduction);
}

std::string Experiments::reproduce_paper() {
  std::vector<Measurement> log;
  for (const Measurement* row : m_bench.read("gpperf-cutlass")) log.push_back(*row);
  const Rows rows = m_bench.keep(paper_rows(std::move(log)));
  EvaluationOptions options{
      .split = Split::random, .most_folds = 1, .repeats = 20, .training = usual_options()};
  options.training.preset = Preset::paper;
  std::string text = fmt::format(
      "Its method on its {} rows, as the mean of 20 random 80/20 splits.\n\n"
      "| Target | R² | Mean error | Median error |\n|---|--:|--:|--:|\n",
      rows.size());
  for (const Score& one : cross_validate(rows, options).scores) {
    if (one.device != kAllDevices) continue;
    text += fmt::format("| `{}` | {:.3f} | {:.1f}% | {:.1f}% |\n", one.target, one.r2.value(),
                        one.mean_error_pct, one.median_error_pct);
  }
  return text;
}

void Experiments::test_paper_rows() {
  Contest contest;
  const Rows clean =
      where(m_bench.read("gpperf-cutlass"), [](const Measurement& row) { return !row.contended; });
  for (const Fold& fold : make_folds(clean, Split::shape, 0)) contest.run(fold);
  report("The paper's clean rows, shapes held out", contest);
}

std::string Experiments::test_new_shapes(const Rows& rows) {
  Contest contest;
  const std::vector<Fold> folds = make_folds(rows, Split::weights, 0);
  const Model first = contest.run(folds.front());
  report("`aiconfigurator` bf16, weight shapes held out: the validation fold", contest);
  if (m_bench.is_quick()) return "";
  contest = {};
  for (const Fold& fold : std::span(folds).subspan(1)) contest.run(fold);
  report("`aiconfigurator` bf16, weight shapes held out: the four test folds", contest);
  add_detail(figures_by_device(contest));

  const ResidualTrial trial = try_residual_learners(folds.front(), first);
  return fmt::format(
      "On the validation fold of `aiconfigurator`, the fitted physical model alone is off by "
      "{:.2f}%; "
      "with a random forest on its "
      "residual, by {:.2f}%; with boosted trees, which is the default, by {:.2f}%.",
      trial.physics_pct, trial.bagged_pct, trial.boosted_pct);
}

void Experiments::test_new_devices(const Rows& rows) {
  constexpr std::ptrdiff_t kCalibrationRows = 64;
  constexpr std::uint64_t kDraws = 5;
  Contest left_out;
  Contest calibrated;
  for (const char* device : {"a100-sxm-80gb", "h100-sxm", "l40s", "b200"}) {
    Fold fold = split_off(rows, on_devices({device}));
    const Model base = left_out.run(fold);
    for (std::uint64_t draw = 0; draw < kDraws; ++draw) {
      forest::Random(draw).shuffle(fold.test);
      const Rows few(fold.test.begin(), fold.test.begin() + kCalibrationRows);
      const Rows rest(fold.test.begin() + kCalibrationRows, fold.test.end());
      for (const Outcome& outcome : outcomes_of(calibrate(base, few, usual_options()).model, rest))
        calibrated.ours.push_back(outcome);
      for (const Outcome& outcome : outcomes_of(fit_paper_model(few, 0, 1), rest))
        calibrated.paper.push_back(outcome);
    }
  }
  report("The same, each device left out entirely", left_out);
  add_detail(figures_by_device(left_out));
  report("The same, after `calibrate` on 64 of the device's rows", calibrated);
  add_detail(figures_by_device(calibrated));
}

void Experiments::test_published_splits() {
  const Rows neusight = m_bench.read("neusight");
  Contest unseen;
  unseen.run({where(neusight, is_their_training_row),
              where(neusight, on_devices({"h100-sxm", "l4", "a100-pcie-80gb"}))});
  report("`neusight`: their training rows, their unseen GPUs", unseen);
  add_detail(figures_by_device(unseen));

  Contest pipeweave;
  pipeweave.run(split_off(m_bench.read("pipeweave"),
                          [](const Measurement& row) { return !is_their_training_row(row); }));
  report("`pipeweave-test`, fit on `pipeweave-train`", pipeweave);
  add_detail(figures_by_device(pipeweave));
}

std::string Experiments::test_power() {
  Contest contest;
  std::vector<std::string> by_fold;
  const Rows rows = where(m_bench.read("aiconfigurator-power"), [](const Measurement& row) {
    return is_bf16(row) && row.runtime_ms >= 0.1;
  });
  for (const Fold& fold : make_folds(rows, Split::weights, 0)) {
    Contest one;
    one.run(fold);
    const Figure figure = figure_of("", one, Target::power);
    by_fold.push_back(
        fmt::format("{:.1f}% ({:.1f}%)", figure.ours.mean_error_pct, figure.roofline_error_pct));
    contest.ours.insert(contest.ours.end(), one.ours.begin(), one.ours.end());
    contest.paper.insert(contest.paper.end(), one.paper.begin(), one.paper.end());
  }
  report("Power: bf16 rows of 0.1 ms or more, weight shapes held out", contest, Target::power);
  add_detail(figures_by_device(contest, Target::power));
  report("Energy, same rows", contest, Target::energy);
  add_detail(figures_by_device(contest, Target::energy));
  return fmt::format("Power error by fold, with \"always the limit\" in brackets: {}.",
                     fmt::join(by_fold, ", "));
}

void Experiments::test_quantised() {
  Contest contest;
  const Rows rows = m_bench.read_file("operations/quantised-gemm.csv.gz");
  contest.run(make_folds(rows, Split::weights, 0).at(1));
  report("Quantised GEMMs, weight shapes held out: one test fold", contest);
  add_detail(figures_by_device(contest));
}

void Experiments::test_built_in_recipe() {
  const Rows rows = where(all_gemms(m_bench), [](const Measurement& row) {
    return row.query.kernel.family == kVendorFamily && !row.query.engine &&
           physics::engine_of(row.query) == physics::Engine::tensor;
  });
  const auto without = [&](const auto& is_tested) {
    const Fold fold = split_off(rows, is_tested);
    return Fold{sample_for_training(fold.training), fold.test};
  };
  for (const std::string source : {"vidur", "llmservingsim"}) {
    Contest contest;
    contest.run(without([&](const Measurement& row) { return row.source == source; }));
    report(fmt::format("`cold` layers of real models: all of `{}` left out", source), contest);
    if (source != "vidur") add_detail(figures_by_device(contest));
  }
  Contest relatives;
  relatives.run(without(on_devices({"gb200", "h200-sxm", "rtx-a6000", "rtx-4090"})));
  relatives.run(without(on_devices({"b300", "h800-sxm", "rtx-3090"})));
  report("GPUs of known families, with no rows at all", relatives);
  add_detail(figures_by_device(relatives));
}

}  // namespace gemmcast::accuracy
