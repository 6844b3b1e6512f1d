#include <set>

#include "support.hpp"

namespace gemmcast::test {

TEST(Training, PredictsNewShapesWithHonestIntervals) {
  const auto rows = made_up_rows("a40", 400, 1);
  const auto fresh = made_up_rows("a40", 1000, 2);
  const Model model = train(all_of(rows)).model;
  EXPECT_LT(score_of(model, fresh).mean_error_pct, 4);
  EXPECT_GT(score_of(Model{}, fresh).mean_error_pct, 10);
  EXPECT_LT(score_of(model, fresh, Target::power).mean_error_pct, 3);
  EXPECT_NEAR(score_of(model, fresh).coverage_pct.value(), 91, 5);
}

TEST(Training, GivesTheSameBytesOnAnyNumberOfThreads) {
  auto rows = made_up_rows("a40", 40, 1);
  for (const Measurement& row : made_up_rows("l40", 40, 2)) rows.push_back(row);
  const auto bytes = [&](int threads) {
    return serialize_model(train(all_of(rows), {.threads = threads}).model);
  };
  EXPECT_TRUE(bytes(1) == bytes(3));
}

TEST(Training, ReportsWrongRowsAndIsNotMisledByThem) {
  auto rows = made_up_rows("a40", 400, 1);
  for (std::size_t at = 0; at < 400; at += 20) rows[at].runtime_ms *= 4;  // Nothing marks these.
  rows[1].query.gemm = {.m = 9000, .n = 9000, .k = 9000};
  rows[1].runtime_ms = 0.01;
  rows[2].contended = true;
  rows[3].power_w = 90000;
  rows.insert(rows.end(), 2, Measurement(rows[4]));
  rows[4].runtime_ms *= 2;
  const Trained trained = train(all_of(rows), {.calibrate_intervals = false});
  std::string told;
  for (const Finding& finding : trained.findings) told += finding.sentence + "\n";
  for (const char* part : {"dtype and device): row:3", "shared the device); left out: row:4",
                           "time alone is used: row:5", "median is used: row:6"})
    EXPECT_NE(told.find(part), told.npos) << told;
  EXPECT_LT(score_of(trained.model, made_up_rows("a40", 500, 2)).mean_error_pct, 5);
}

TEST(Training, WorksFromOneRowAndRefusesNone) {
  auto rows = made_up_rows("a40", 1, 1);
  EXPECT_LT(score_of(train(all_of(rows)).model, rows).mean_error_pct, 25);
  rows[0].contended = true;
  EXPECT_TRUE(refuses([&] { train(all_of(rows)); }, "no usable rows"));
}

TEST(Training, LearnsTuningParameters) {
  auto rows = made_up_rows("a40", 300, 1);
  for (Measurement& row : rows) {
    row.query.kernel = {.family = "mine",
                        .parameters = {{"p_unroll", static_cast<double>(row.line % 2)}}};
    row.runtime_ms *= row.line % 2 == 0 ? 1 : 1.5;
  }
  const Model model = train(all_of(rows), {.calibrate_intervals = false}).model;
  EXPECT_LT(score_of(model, rows).mean_error_pct, 4);
  EXPECT_EQ(feature_importance(model, Target::runtime).at(0).first, "p_unroll");
}

TEST(Basis, FollowsWhatWasMeasuredAndTheTreesFadeFarAway) {
  auto rows = made_up_rows("a40", 200, 1);
  for (Measurement& row : rows) row.power_w.reset();
  const Model model = train(all_of(rows), {.calibrate_intervals = false}).model;
  Predictor predictor(model);
  Query query = query_of("1024x1024x1024", "a40");
  EXPECT_EQ(predictor.predict(query).basis, Basis::calibrated);
  EXPECT_EQ(predictor.predict(query).power_basis, Basis::specification);
  query.regime = Regime::cold;
  EXPECT_EQ(predictor.predict(query).basis, Basis::extrapolated);
  EXPECT_EQ(predictor.predict(query_of("1024x1024x1024", "a40", Dtype::fp32)).basis,
            Basis::specification);
  EXPECT_EQ(predictor.predict(query_of("1024x1024x1024", "a10")).basis, Basis::specification);
  const Explanation far = predictor.explain(query_of("4000000x4000000x4000000", "a40"));
  EXPECT_EQ(far.prediction.basis, Basis::extrapolated);
  EXPECT_NEAR(far.runtime_correction, 1, 1e-6);
}

TEST(Calibration, FollowsTheUsersGpuAndLeavesOthersAlone) {
  for (const char* device : {"a10", "h100-sxm"}) {
    const auto fresh = made_up_rows(device, 300, 2, 2);
    const Model model = calibrate(built_in_model(), all_of(made_up_rows(device, 64, 1, 2)),
                                  {.calibrate_intervals = false})
                            .model;
    EXPECT_GT(score_of(built_in_model(), fresh).mean_error_pct, 30);
    EXPECT_LT(score_of(model, fresh).mean_error_pct, 15) << device;
    const Query other = query_of("512x4096x4096", "h200");
    EXPECT_EQ(Predictor(model).predict(other).runtime_ms,
              Predictor(built_in_model()).predict(other).runtime_ms);
  }
}

TEST(Folds, TestEachRowOnceAndKeepItsGroupTogether) {
  auto rows = made_up_rows("a40", 50, 1);
  for (const Measurement& row : made_up_rows("l40", 50, 1)) rows.push_back(row);
  for (const Split split : {Split::shape, Split::weights, Split::device}) {
    const auto group = [&](const Measurement* row) {
      return split == Split::device
                 ? row->query.device->name
                 : std::to_string(row->query.gemm.n) + "x" + std::to_string(row->query.gemm.k);
    };
    std::multiset<const Measurement*> tested;
    for (const Fold& fold : make_folds(all_of(rows), split, 3)) {
      tested.insert(fold.test.begin(), fold.test.end());
      std::set<std::string> trained;
      for (const Measurement* row : fold.training) trained.insert(group(row));
      for (const Measurement* row : fold.test) EXPECT_FALSE(trained.contains(group(row)));
    }
    const Rows all = all_of(rows);
    EXPECT_EQ(tested, std::multiset(all.begin(), all.end()));
  }
}

TEST(Scores, MatchAWorkedExample) {
  const Query query = query_of("8x8x8", "a40");
  const std::vector<Measurement> rows{{query, 1}, {query, 2}, {query, 6}};
  const auto guess = [](double ms) {
    return Prediction{.runtime_ms = ms, .runtime_interval_ms = Interval{ms - 0.2, ms + 0.2}};
  };
  const std::vector<Outcome> outcomes{
      {rows.data(), guess(1.1)}, {&rows[1], guess(2)}, {&rows[2], guess(3)}};
  const Score result = score(outcomes, Target::runtime).value();
  EXPECT_NEAR(result.mean_error_pct, 20, 1e-9);
  EXPECT_NEAR(result.median_error_pct, 10, 1e-9);
  EXPECT_NEAR(result.p90_error_pct, 42, 1e-9);
  EXPECT_NEAR(result.r2.value(), 1 - 9.01 / 14, 1e-9);
  EXPECT_NEAR(result.coverage_pct.value(), 200.0 / 3, 1e-9);
  EXPECT_FALSE(score(outcomes, Target::power));
}

}  // namespace gemmcast::test
