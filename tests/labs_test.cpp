// Who measured is a random effect. The rows are made up, and test the machinery only.

#include "support.hpp"

namespace gemmcast::test {
namespace {

void add_lab(std::vector<Measurement>& rows, const std::string& name, std::size_t count,
             double slowdown) {
  for (Measurement& row : made_up_rows("a40", count, rows.size(), slowdown)) {
    row.source = name;
    row.power_w.reset();
    rows.push_back(std::move(row));
  }
}

/// Four small labs near one another, and a large slow one.
const Model& model_of_five_labs() {
  static const Model model = [] {
    std::vector<Measurement> rows;
    add_lab(rows, "slow", 600, 1.7);
    for (const double slowdown : {0.9, 0.97, 1.03, 1.12})
      add_lab(rows, std::to_string(slowdown), 40, slowdown);
    return train(all_of(rows)).model;
  }();
  return model;
}

double mean_width(const Model& model, const std::vector<Measurement>& rows) {
  double total = 0;
  for (const auto& [row, prediction] : outcomes_of(model, all_of(rows)))
    total +=
        prediction.runtime_interval_ms.value().high / prediction.runtime_interval_ms.value().low;
  return total / static_cast<double>(rows.size());
}

}  // namespace

TEST(Labs, TheLargestSourceDoesNotBecomeTheDevice) {
  EXPECT_LT(score_of(model_of_five_labs(), made_up_rows("a40", 300, 99)).mean_error_pct, 13);
  EXPECT_GT(score_of(model_of_five_labs(), made_up_rows("a40", 300, 99, 1.7)).mean_error_pct, 30);
}

TEST(Labs, TheIntervalHoldsANewLabAndCalibrationNarrowsIt) {
  const Model& typical = model_of_five_labs();
  const auto fresh = made_up_rows("a40", 300, 99, 1.08);
  EXPECT_GT(score_of(typical, fresh).coverage_pct.value(), 80);
  const auto own_rows = made_up_rows("a40", 64, 7, 1.08);
  const Model own = calibrate(built_in_model(), all_of(own_rows)).model;
  EXPECT_LT(mean_width(own, fresh) - 1, 0.6 * (mean_width(built_in_model(), fresh) - 1));
  EXPECT_GT(score_of(own, fresh).coverage_pct.value(), 80);
}

TEST(Labs, AnEnginesDispatchStaysWithThatEngineAndTheIntervalSpansIt) {
  auto rows = made_up_rows("a40", 150, 1);
  for (Measurement row : made_up_rows("a40", 150, 2)) {
    row.query.engine = ServingEngine::vllm;
    row.runtime_ms = std::max(row.runtime_ms, 0.1);
    row.power_w.reset();
    rows.push_back(row);
  }
  const Model model = train(all_of(rows), {.calibrate_intervals = false}).model;
  Predictor predictor(model);
  Query query = query_of("128x256x256", "a40");
  const Prediction any = predictor.predict(query);
  EXPECT_LT(any.runtime_ms, 0.01);
  EXPECT_TRUE(any.runtime_interval_ms.value().contains(0.1));
  query.engine = ServingEngine::vllm;
  EXPECT_NEAR(predictor.predict(query).runtime_ms, 0.1, 0.01);
}

}  // namespace gemmcast::test
