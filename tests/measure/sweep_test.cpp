#include <set>

#include "data/table_reader.hpp"
#include "measure/plan.hpp"
#include "scripted_backend.hpp"

namespace gemmcast::test {
namespace {

using Sizes = std::vector<std::int64_t>;

class Sweep : public Scripted {
 protected:
  SweepSummary run(const std::vector<Point>& points, const SweepOptions& options = {}) {
    AppendLog log(path, measurement_format(), AppendLog::Access::append);
    return run_sweep(protocol, points, log, options);
  }
  [[nodiscard]] std::string text() const { return read_text_file(path); }
  [[nodiscard]] std::multiset<std::int64_t> measured_ms() const {
    std::multiset<std::int64_t> sizes;
    for (const Measurement& row : read_measurements(path, catalogue()))
      sizes.insert(row.query.gemm.m);
    return sizes;
  }

  ScratchFolder folder;
  std::string path = folder.path("rows.csv");
  std::vector<Point> plan{point_of("1x4x4"), point_of("2x4x4"), point_of("3x4x4")};
};

std::set<std::string> keys_of(const std::vector<Point>& points) {
  std::set<std::string> keys;
  for (const Point& point : points) keys.insert(csv_line(point_cells(point)));
  return keys;
}

}  // namespace

TEST_F(Sweep, GoesOnAfterBeingCutAtAnyByte) {
  run(plan);
  const std::string whole = text();
  for (std::size_t length = 0; length <= whole.size();
       length += length + 40 > whole.size() ? 1 : 29) {
    std::ignore = folder.write("rows.csv", whole.substr(0, length));
    run(plan);
    ASSERT_EQ(measured_ms(), (std::multiset<std::int64_t>{1, 2, 3})) << length;
    const std::size_t kept = whole.substr(0, length).rfind('\n') + 1;
    ASSERT_EQ(text().substr(0, kept), whole.substr(0, kept));
  }
}

TEST_F(Sweep, AddsToAFileThatWasSavedAgainWithMoreColumns) {
  run({plan[0]});
  std::string saved = "\xEF\xBB\xBFnote," + text();
  saved.replace(saved.find('\n'), 1, "\r\nmine,");
  saved.replace(saved.find(",1,4,4,"), 7, ",1.0,4.0,4.0,");
  std::ignore = folder.write("rows.csv", saved);
  EXPECT_EQ(run(plan).measured, 2U);
  EXPECT_EQ(measured_ms(), (std::multiset<std::int64_t>{1, 2, 3}));
}

TEST_F(Sweep, LeavesAFileOfAnotherKindAlone) {
  for (const std::string other : {"m,n,k,runtime_ms\n1,2,3,4\n", "some notes", "a;b\n", "\n\n"}) {
    std::ignore = folder.write("rows.csv", other);
    EXPECT_TRUE(refuses([&] { run(plan); }, "rows cannot be added")) << other;
    EXPECT_EQ(std::filesystem::file_size(path), other.size());
  }
}

TEST_F(Sweep, SharesAFileBetweenShardsOnly) {
  const auto open = [&](Shard shard) {
    return std::make_unique<AppendLog>(path, measurement_format(), AppendLog::Access::append,
                                       shard);
  };
  const auto first = open({0, 2});
  const auto second = open({1, 2});
  EXPECT_THROW(open({}), OperationError);
  EXPECT_THROW(open({1, 2}), OperationError);
  run_sweep(protocol, {plan[0], plan[1]}, *first, {});
  run_sweep(protocol, {plan[1], plan[2]}, *second, {});
  EXPECT_EQ(measured_ms(), (std::multiset<std::int64_t>{1, 2, 3}));
}

TEST_F(Sweep, RecordsWhatIsUnsupportedButNotWhatIsSkipped) {
  plan[0].refusal = "no such tile";
  plan.push_back(point_of("1000000x1000000x4"));
  plan.push_back(point_of("4x4x4", Regime::sustained));
  std::string reasons;
  const SweepSummary summary =
      run(plan, {.budget_s = 1, .problem = [&](auto&, const std::string& why) { reasons += why; }});
  EXPECT_EQ(std::tuple(summary.measured, summary.unsupported, summary.skipped),
            std::tuple(2U, 1U, 2U));
  for (const char* word : {"no such tile", "memory", "budget"})
    EXPECT_NE(reasons.find(word), std::string::npos);
  const SweepSummary again = run(plan);
  EXPECT_EQ(std::tuple(again.measured, again.already_done), std::tuple(1U, 3U));
}

TEST_F(Sweep, StopsAtAFaultAndThenGoesOnPastIt) {
  backend.kernel = [](const Gemm& gemm, auto a, auto b, auto c) {
    if (gemm.m == 2) throw KernelFailure("illegal address");
    multiply_plainly(gemm, a, b, c);
  };
  EXPECT_THROW(run(plan), OperationError);
  EXPECT_EQ(run(plan).measured, 1U);
  EXPECT_NE(text().find("failed,illegal address"), std::string::npos);
}

TEST_F(Sweep, ATotalBudgetCountsEarlierRuns) {
  const SweepOptions options{.budget_s = 0.14, .budget_is_total = true};
  EXPECT_EQ(run(plan, options).measured, 2U);
  EXPECT_EQ(run(plan, options).measured, 0U);
}

TEST(Plan, ReadsListsRangesAndDurations) {
  EXPECT_EQ(parse_sizes("3,16:70,100..120:10", "m"), (Sizes{3, 16, 32, 64, 100, 110, 120}));
  EXPECT_EQ(parse_sizes("1..3", "tile", true), (Sizes{1, 2, 3}));
  EXPECT_EQ(parse_sizes("1:9000000000000000", "m").size(), 53U);
  EXPECT_EQ(parse_shapes("1:4x8,9X7").size(), 6U);
  EXPECT_EQ(shape_text(parse_shapes("64:128").back()), "128x128x128");
  EXPECT_EQ(parse_duration_s("1h30m", ""), 5400);
  EXPECT_EQ(parse_duration_s("500 ms", ""), 0.5);
  EXPECT_TRUE(refuses([] { parse_sizes("4,096", "m"); }, "group digits"));
  EXPECT_TRUE(refuses([] { parse_sizes("8:4", "m"); }, "not a range"));
  EXPECT_TRUE(refuses([] { parse_shapes("1:999:1x1:999:1x1:999:1"); }, "points"));
  for (const char* text : {"", "0", "-1s", "m", "5 parsecs", "1h30"})
    EXPECT_TRUE(refuses([&] { parse_duration_s(text, "--budget"); }, "duration")) << text;
}

TEST_F(Scripted, ThePaperPresetHasBothGridsAndShardsPartIt) {
  const std::vector<Query> queries = paper_queries(query_of("1x1x1", "rtx-4070"), {});
  const std::vector<Point> all = plan_points(backend, queries, 0);
  EXPECT_EQ(all.size(), 36U * 4 * 4 + 39 * 32);
  EXPECT_FALSE(std::is_sorted(all.begin(), all.end(),
                              [](auto& left, auto& right) { return left.label > right.label; }));
  std::vector<Point> joined;
  for (const char* shard : {"1/3", "2/3", "3/3"}) {
    const std::vector<Point> part = plan_points(backend, queries, 0, parse_shard(shard));
    EXPECT_EQ(part.size(), all.size() / 3);
    joined.insert(joined.end(), part.begin(), part.end());
  }
  EXPECT_EQ(keys_of(joined), keys_of(all));
}

TEST_F(Scripted, TheCalibrationFillsItsBudgetWithVariedShapes) {
  const Query base = query_of("1x1x1", "b200");
  const std::vector<Point> points = plan_calibration(protocol, base, {}, 60, 0);
  double total_s = 0;
  std::map<std::string, int> kinds;
  for (const Point& point : points) {
    const Gemm& gemm = point.query.gemm;
    total_s += protocol.expected_s(point);
    kinds["odd"] += static_cast<int>(gemm.k % 2);
    kinds["skinny"] += gemm.m <= 16 ? 1 : 0;
    kinds["large"] += gemm.operations() > 1e10 ? 1 : 0;
    kinds["cold"] += point.query.regime == Regime::cold ? 1 : 0;
  }
  EXPECT_NEAR(total_s, 59.5, 0.5);
  for (const auto& [kind, count] : kinds) EXPECT_GE(count, 10) << kind;
  const auto other = keys_of(plan_calibration(protocol, base, {}, 60, 0, {1, 2}));
  for (const std::string& key : keys_of(plan_calibration(protocol, base, {}, 60, 0, {0, 2})))
    EXPECT_FALSE(other.contains(key));
}

TEST(Slurm, TakesTheShardFromTheArrayTask) {
  const auto shard = [](const std::map<std::string, const char*>& variables) {
    const Shard found = shard_of_array_task([&](const std::string& name) {
      const std::string key = name.substr(name.rfind('_') + 1);
      return variables.contains(key) ? variables.at(key) : nullptr;
    });
    return std::to_string(found.index) + "/" + std::to_string(found.count);
  };
  EXPECT_EQ(shard({}), "0/1");
  EXPECT_EQ(shard({{"ID", "4"}, {"MIN", "1"}, {"MAX", "4"}, {"COUNT", "4"}}), "3/4");
  EXPECT_EQ(shard({{"ID", "20"}, {"MIN", "10"}, {"MAX", "30"}, {"STEP", "10"}, {"COUNT", "3"}}),
            "1/3");
  EXPECT_TRUE(refuses(
      [&] {
        shard({{"ID", "1"}, {"MIN", "1"}, {"MAX", "7"}, {"COUNT", "3"}});
      },
      "--shard"));
}

}  // namespace gemmcast::test
