#include "labs.hpp"

#include <fmt/format.h>

#include <map>

#include "figures.hpp"
#include "gemmcast/forest/random.hpp"

namespace gemmcast::accuracy {
namespace {

/// Sums over one lab's rows, or over the means of several labs.
struct LabTally {
  std::size_t rows = 0;
  double count = 0, error_pct = 0, covered_pct = 0, width = 0;

  void add(const Model& model, const Rows& tested) {
    for (const auto& [row, prediction] : outcomes_of(model, tested)) {
      const Interval interval = prediction.runtime_interval_ms.value();
      add_mean({1, 1, 100 * std::abs(prediction.runtime_ms / row->runtime_ms - 1),
                interval.contains(row->runtime_ms) ? 100.0 : 0.0, interval.high / interval.low});
    }
  }

  void add_mean(const LabTally& part) {
    rows += part.rows;
    count += 1;
    error_pct += part.error_pct / part.count;
    covered_pct += part.covered_pct / part.count;
    width += part.width / part.count;
  }

  [[nodiscard]] std::string line(const std::string& test) const {
    return fmt::format("| {0} | {1} | {2}{3:.1f}%{2} | {4:.0f}% | {5:.2f} |\n", test, rows,
                       emphasis(test), error_pct / count, covered_pct / count, width / count);
  }
};

}  // namespace

std::string test_labs(Bench& bench) {
  constexpr std::ptrdiff_t kCalibrationRows = 32;
  std::map<std::string, Rows> labs;
  for (const Measurement* row :
       bench.keep(read_measurements(bench.folder() + "/labs/gemm.csv.gz", bench.catalogue())))
    labs[row->source].push_back(row);
  LabTally unseen;
  LabTally calibrated;
  std::string details;
  for (auto& [name, rows] : labs) {
    LabTally own;
    own.add(built_in_model(), rows);
    unseen.add_mean(own);
    details += own.line("… `" + name + "`");
    if (std::ssize(rows) < 2 * kCalibrationRows) continue;
    forest::Random(0).shuffle(rows);
    const auto rest = rows.begin() + kCalibrationRows;
    own = {};
    own.add(calibrate(built_in_model(), {rows.begin(), rest}, usual_options()).model,
            {rest, rows.end()});
    calibrated.add_mean(own);
  }
  return "| Test | Rows | Mean error | In 90% interval | Interval's top over its bottom "
         "|\n|---|--:|--:|--:|--:|\n" +
         unseen.line(fmt::format("{} labs that the model never saw", unseen.count)) + details +
         calibrated.line(
             fmt::format("The {} with 64 rows or more, after `calibrate` on 32", calibrated.count));
}

}  // namespace gemmcast::accuracy
