#include "tuning.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <map>

#include "figures.hpp"
#include "forest/random.hpp"
#include "learn/screening.hpp"

namespace gemmcast::accuracy {
namespace {

/// One problem, and how the model's order of its configurations fared.
struct Pick {
  const Measurement* row;
  double first;
  double best_of_three;
  /// The first choice's error in time.
  double error;
};
using Picks = std::vector<Pick>;

Model fit(const Rows& rows) {
  TrainOptions options = usual_options();
  options.calibrate_intervals = false;
  return train(rows, options).model;
}

void add_picks(Picks& picks, const Model& model, const Rows& rows) {
  std::map<std::uint64_t, std::vector<Outcome>> problems;
  for (const Outcome& outcome : outcomes_of(model, rows))
    problems[query_fingerprint({outcome.row->query.gemm, outcome.row->query.device})].push_back(
        outcome);
  for (auto& problem : problems) {
    std::vector<Outcome>& rivals = problem.second;
    std::ranges::stable_sort(rivals, {},
                             [](const Outcome& one) { return one.prediction.runtime_ms; });
    const auto quickest_ms = [&](std::size_t among) {
      double least = HUGE_VAL;
      for (std::size_t at = 0; at < std::min(among, rivals.size()); ++at)
        least = std::min(least, rivals[at].row->runtime_ms);
      return least;
    };
    const double best_ms = quickest_ms(rivals.size());
    picks.push_back({rivals.front().row, best_ms / quickest_ms(1), best_ms / quickest_ms(3),
                     std::abs(rivals.front().prediction.runtime_ms / quickest_ms(1) - 1)});
  }
}

struct Shares {
  double first = 0, best_of_three = 0, fifth_percentile = 0;
};

class Tests {
 public:
  explicit Tests(Bench& bench) : m_bench(bench) {}

  std::string run() {
    test_triton();
    test_cutlass();
    test_least_energy();
    test_clocks();
    test_limits();
    return "| Choosing a tile | Problems | First choice | Best of three | 5th percentile | Worst | "
           "Error in its time |\n|---|--:|--:|--:|--:|--:|--:|\n" +
           m_shares + m_worst +
           "\n| Energy, clocks and limits | Rows | gemmcast |\n|---|--:|--:|\n" + m_others;
  }

 private:
  void report(const std::string& test, Picks picks) {
    std::ranges::sort(picks, {}, &Pick::first);
    const auto count = static_cast<double>(picks.size());
    Shares shares{1, 1, picks[picks.size() / 20].first};
    double error = 0;
    for (const Pick& pick : picks) {
      shares.first *= std::pow(pick.first, 1 / count);
      shares.best_of_three *= std::pow(pick.best_of_three, 1 / count);
      error += pick.error / count;
    }
    m_shares +=
        fmt::format("| {0} | {1} | {2}{3:.4f}{2} | {4:.4f} | {5:.3f} | {6:.2f} | {7:.1f}% |\n",
                    test, picks.size(), emphasis(test), shares.first, shares.best_of_three,
                    shares.fifth_percentile, picks.front().first, 100 * error);
  }

  void report_parts(const Picks& picks) {
    std::map<std::string, Picks> parts;
    for (const Pick& pick : picks) {
      parts["… `" + pick.row->query.device->name + "`"].push_back(pick);
      if (pick.row->query.gemm.m <= 16) parts["… skinny: m ≤ 16"].push_back(pick);
    }
    for (const auto& [name, part] : parts) report(name, part);
  }

  void report_value(const std::string& test, std::size_t rows, double value,
                    std::string_view unit) {
    m_others +=
        fmt::format("| {0} | {1} | {2}{3:.3g}{4}{2} |\n", test, rows, emphasis(test), value, unit);
  }

  void list_worst(Picks picks) {
    std::ranges::sort(picks, {}, &Pick::first);
    m_worst = "\nThe worst first choices among the Triton problems:";
    for (const Pick& pick : std::span(picks).first(4)) {
      const Query& query = pick.row->query;
      m_worst += fmt::format(" {} {} {} on `{}`, {:.2f};", shape_text(query.gemm),
                             to_string(query.gemm.dtype), to_string(query.gemm.layout),
                             query.device->name, pick.first);
    }
    m_worst.back() = '.';
    m_worst += '\n';
  }

  /// The rows as a user would ask for them: on the catalogue's usual boards.
  Rows on_usual_boards(const Rows& rows, Regime regime) {
    std::vector<Measurement> renamed;
    for (const Measurement* row : rows) {
      Query& query = renamed.emplace_back(*row).query;
      query.device = m_bench.catalogue()
                         .find(query.device->name == "a100-unknown" ? "a100-sxm-80gb" : "h100-sxm")
                         .device;
      query.regime = regime;
    }
    return m_bench.keep(std::move(renamed));
  }

  void test_triton() {
    const Rows all = m_bench.read("autoheuristic-triton");
    const auto is_triton = [](const Measurement& row) {
      return row.query.kernel.family == "triton";
    };
    const std::vector<Fold> folds = make_folds(all, Split::shape, 0);
    Picks validation;
    add_picks(validation, fit(folds.front().training), where(folds.front().test, is_triton));
    report("`autoheuristic-triton`, shapes held out: the validation fold", validation);
    if (!m_bench.is_quick()) {
      Picks picks, with_vendor, cold, burst;
      for (const Fold& fold : std::span(folds).subspan(1)) {
        const Model model = fit(fold.training);
        const Rows test = where(fold.test, is_triton);
        add_picks(picks, model, test);
        add_picks(with_vendor, model, fold.test);
        add_picks(cold, model, on_usual_boards(test, Regime::cold));
        add_picks(burst, model, on_usual_boards(test, Regime::burst));
      }
      report("`autoheuristic-triton`, shapes held out: the four test folds", picks);
      report_parts(picks);
      list_worst(picks);
      report("… with cuBLAS as a candidate too", with_vendor);
      report("… asked of `a100-sxm-80gb` and `h100-sxm`, `cold`", cold);
      report("… the same, in the default regime", burst);
    }

    const Fold across = split_off(
        all, [](const Measurement& row) { return row.query.device->name == "h100-unknown"; });
    Picks carried;
    add_picks(carried, fit(across.training), where(across.test, is_triton));
    report("Fit on the A100 alone, chosen on the H100", carried);
  }

  void test_cutlass() {
    Picks picks;
    for (const Fold& fold : make_folds(m_bench.read("cutlass-2080ti"), Split::shape, 0))
      add_picks(picks, fit(fold.training), fold.test);
    report("`cutlass-2080ti`, shapes held out", picks);
  }

  /// Each configuration is held out at all of its clocks.
  void test_least_energy() {
    constexpr std::uint64_t kFolds = 5;
    constexpr std::uint64_t kRepeats = 4;
    const Rows rows = m_bench.read("powersensor3");
    const auto energy_j = [](const Outcome& one) {
      return measured_value(*one.row, Target::energy).value();
    };
    double log_ratio = 0, log_quickest = 0;
    for (std::uint64_t trial = 0; trial < kRepeats * kFolds; ++trial) {
      const Fold fold = split_off(rows, [&](const Measurement& row) {
        return forest::Random(trial / kFolds, query_fingerprint({row.query.gemm, row.query.device,
                                                                 row.query.kernel}))
                   .below(kFolds) == trial % kFolds;
      });
      const std::vector<Outcome> outcomes = outcomes_of(fit(fold.training), fold.test);
      const double least_j = energy_j(std::ranges::min(outcomes, {}, energy_j));
      log_ratio +=
          std::log(energy_j(std::ranges::min(
                       outcomes, {}, [](const Outcome& one) { return one.prediction.energy_j; })) /
                   least_j);
      log_quickest +=
          std::log(energy_j(std::ranges::min(
                       outcomes, {}, [](const Outcome& one) { return one.row->runtime_ms; })) /
                   least_j);
    }
    const auto trials = static_cast<double>(kRepeats * kFolds);
    report_value(
        "`powersensor3`, configurations held out: the least-energy choice over the true least",
        rows.size(), std::exp(log_ratio / trials), "×");
    report_value("… the quickest configuration instead", rows.size(),
                 std::exp(log_quickest / trials), "×");
  }

  /// Calibrates the physical model alone, as the built-in one has seen these rows.
  static std::vector<Outcome> from_anchors(const Fold& fold) {
    TrainOptions options = usual_options();
    options.calibrate_intervals = false;
    return outcomes_of(calibrate({}, fold.training, options).model, fold.test);
  }

  void test_clocks() {
    std::vector<Outcome> both;
    const auto report_errors = [&](const std::string& name, const std::vector<Outcome>& outcomes) {
      report_value(name + ": time", outcomes.size(),
                   score(outcomes, Target::runtime)->mean_error_pct, "%");
      report_value("… power", outcomes.size(), score(outcomes, Target::power)->mean_error_pct, "%");
    };
    for (const std::string source : {"powersensor3", "dvfs"}) {
      // A curve is one kernel and shape on one device, at one memory clock.
      std::map<std::uint64_t, double> highest_mhz;
      const auto curve_of = [](const Measurement& row) {
        return query_fingerprint({row.query.gemm, row.query.device, row.query.kernel});
      };
      const Rows rows = m_bench.read(source);
      for (const Measurement* row : rows)
        highest_mhz[curve_of(*row)] = std::max(highest_mhz[curve_of(*row)], row->query.clock_mhz());
      const std::vector<Outcome> outcomes =
          from_anchors(split_off(rows, [&](const Measurement& row) {
            return row.query.clock_mhz() < highest_mhz[curve_of(row)];
          }));
      report_errors("`" + source + "` at other clocks, given the highest", outcomes);
      both.insert(both.end(), outcomes.begin(), outcomes.end());
    }
    report_errors("Both together", both);
  }

  void test_limits() {
    const Rows rows = where(m_bench.read("power-cap"), [](const Measurement& row) {
      return row.query.gemm.dtype == Dtype::bf16;
    });
    const std::vector<Outcome> outcomes = from_anchors(split_off(rows, [](const Measurement& row) {
      return row.query.limit_w() < row.query.device->tdp_w;
    }));
    report_value("`power-cap`: time at the four lower limits, given the unlimited rows",
                 outcomes.size(), score(outcomes, Target::runtime)->mean_error_pct, "%");
  }

  Bench& m_bench;
  std::string m_shares, m_worst, m_others;
};

}  // namespace

std::string test_tuning(Bench& bench) { return Tests(bench).run(); }

}  // namespace gemmcast::accuracy
