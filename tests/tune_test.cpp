#include <map>
#include <set>

#include "ops/gemm/occupancy.hpp"
#include "ops/gemm/tiling.hpp"
#include "support.hpp"
#include "tune/advice.hpp"
#include "tune/candidates.hpp"
#include "tune/power_settings.hpp"
#include "tune/ranking.hpp"

namespace gemmcast::test {
namespace {

using tune::Candidate;
using tune::Objective;

std::vector<Candidate> candidates_of(const Query& query, const std::string& family) {
  return tune::space_for(query, {.families = {family}}).candidates;
}

std::string reason_for(const Query& query, const std::string& table) {
  const ScratchFolder folder;
  const tune::Space space =
      tune::space_for(query, {.own = tune::read_candidates(folder.write("own.csv", table), query)});
  return space.dropped.empty() ? "" : space.dropped.front().first;
}

}  // namespace

TEST(Spaces, HoldOnlyWhatFitsOnEveryDevice) {
  std::size_t seen = 0;
  for (const auto& device : catalogue().devices()) {
    for (const Dtype dtype : kDtypes) {
      if (!device->peak_tflops(dtype)) continue;
      const Query query = query_of("1024x768x512", device->name, dtype);
      for (const Candidate& candidate : tune::space_for(query, {.is_wide = true}).candidates) {
        ++seen;
        if (!candidate.kernel.has_tile()) continue;
        const physics::Tile tile = physics::given_tile(tune::with_candidate(query, candidate));
        ASSERT_GT(tile.occupancy.blocks_per_sm, 0)
            << device->name << " " << candidate.description();
        ASSERT_LE(tile.block.smem_bytes, physics::most_smem_per_block_bytes(*device));
      }
    }
  }
  EXPECT_GT(seen, 10000);
}

TEST(Spaces, SayWhyACandidateCannotRun) {
  const Query query = query_of("4096x4096x4096", "rtx-4090");
  const std::string header = "kernel,tile_m,tile_n,tile_k,stages,p_warps\n";
  EXPECT_EQ(reason_for(query, header + "cutlass,128,128,32,4,4"), "");
  EXPECT_TRUE(reason_for(query, header + "cutlass,128,256,64,4,8").starts_with("shared memory"));
  EXPECT_TRUE(reason_for(query, header + "triton,256,256,16,2,4").starts_with("registers"));
  EXPECT_TRUE(reason_for(query, header + "triton,96,128,32,2,4").starts_with("tile"));
  EXPECT_TRUE(reason_for(query_of("64x64x64", "t4"), header + "cutlass,128,128,32,4,4")
                  .starts_with("architecture"));
  EXPECT_TRUE(reason_for(query_of("64x64x68", "a100"),
                         "kernel\ncutlass_tensorop_f16_s16816gemm_f16_128x128_32x4_tn_align8")
                  .starts_with("alignment"));
}

TEST(Spaces, NarrowTheAlignmentOrSayThatNothingIsLeft) {
  EXPECT_EQ(candidates_of(query_of("512x516x512", "a100"), "cutlass").front().alignment, 4);
  EXPECT_EQ(candidates_of(query_of("512x50257x512", "a100"), "cutlass").front().alignment, 1);
  const Query odd = query_of("512x50257x512", "a100", Dtype::bf16);
  EXPECT_TRUE(refuses([&] { tune::space_for(odd, {.families = {"cutlass"}}).require_any(odd); },
                      "n = 50257 is not a multiple of 2"));
}

TEST(Spaces, ShrinkTritonsBlocksToSkinnyShapes) {
  for (const Candidate& candidate : candidates_of(query_of("3x4096x4096", "a100"), "triton"))
    EXPECT_EQ(candidate.kernel.tile_m, 16);
}

TEST(Ranking, AgreesWithSinglePredictionsAndMarksTheFront) {
  Predictor predictor(built_in_model());
  for (const char* device : {"a100", "h100-sxm", "rtx-4070"}) {
    const Query query = query_of("384x3072x4096", device);
    const std::vector<Candidate> candidates = tune::space_for(query).candidates;
    for (const Objective objective : {Objective::time, Objective::energy, Objective::edp}) {
      const std::vector<tune::Ranked> ranking = tune::rank(predictor, query, candidates, objective);
      ASSERT_EQ(ranking.size(), candidates.size());
      EXPECT_TRUE(std::ranges::is_sorted(
          ranking, {}, [&](const auto& one) { return tune::cost_of(one.prediction, objective); }));
      for (const tune::Ranked& one : ranking) {
        const Prediction alone =
            predictor.predict(tune::with_candidate(query, candidates[one.index]));
        ASSERT_EQ(alone.energy_j, one.prediction.energy_j);
        const bool is_beaten = std::ranges::any_of(ranking, [&](const tune::Ranked& other) {
          return other.prediction.runtime_ms < alone.runtime_ms &&
                 other.prediction.energy_j < alone.energy_j;
        });
        EXPECT_FALSE(one.is_pareto && is_beaten);
      }
      EXPECT_TRUE(objective == Objective::edp || ranking.front().is_pareto);
    }
  }
}

TEST(Ranking, LearnsAnOrderThatPhysicsDoesNotKnowAndCarriesItToTheChip) {
  // Made up: five stages are quickest for deep shapes, and two for the rest.
  std::vector<Measurement> rows;
  for (Measurement row : made_up_rows("a100-unknown", 60, 1)) {
    const double base_ms = row.runtime_ms;
    for (const int stages : {2, 3, 4, 5}) {
      row.query.kernel = {
          .family = "mine", .tile_m = 64, .tile_n = 64, .tile_k = 32, .stages = stages};
      row.runtime_ms = base_ms * (stages == (row.query.gemm.k > 1000 ? 5 : 2) ? 1 : 1.15);
      rows.push_back(row);
    }
  }
  const Model model = train(all_of(rows), {.calibrate_intervals = false}).model;
  Predictor predictor(model);
  std::vector<Candidate> candidates;
  for (const Measurement& row : std::span(rows).first(4))
    candidates.push_back({"mine", row.query.kernel});
  for (const char* device : {"a100-unknown", "a100-pcie-40gb"}) {
    EXPECT_EQ(tune::rank(predictor, query_of("1024x1024x4096", device), candidates).front().index,
              3);
    EXPECT_EQ(tune::rank(predictor, query_of("1024x1024x256", device), candidates).front().index,
              0);
  }
}

TEST(KernelSets, GrowBetterAndMatchAnExhaustiveChoiceOfOne) {
  Predictor predictor(built_in_model());
  std::vector<tune::Call> calls;
  for (const char* shape : {"256x4096x4096", "8192x8192x1024", "128x128x16384", "4096x256x512"})
    calls.push_back({query_of(shape, "a100"), calls.empty() ? 40.0 : 1.0});
  const tune::SpaceOptions options{.families = {"triton"}};
  std::map<std::size_t, double> totals_ms;
  double least_ms = 0;
  const std::vector<Candidate> candidates = candidates_of(calls[1].query, "triton");
  for (const tune::Call& call : calls) {
    const auto ranking = tune::rank(predictor, call.query, candidates);
    for (const tune::Ranked& one : ranking)
      totals_ms[one.index] += call.count * one.prediction.runtime_ms;
    least_ms += call.count * ranking.front().prediction.runtime_ms;
  }
  const double best_single_ms = std::ranges::min_element(totals_ms, {}, [](const auto& entry) {
                                  return entry.second;
                                })->second;
  EXPECT_NEAR(tune::choose_kernel_set(predictor, calls, options, 1).share_of_best,
              least_ms / best_single_ms, 1e-9);
  const tune::KernelSet roomy = tune::choose_kernel_set(predictor, calls, options, 10);
  EXPECT_LE(roomy.kernels.size(), calls.size());
  EXPECT_GT(roomy.share_of_best, 0.997);
}

TEST(PowerSettings, TradeTimeForEnergyWithinTheSlowdown) {
  Predictor predictor(built_in_model());
  Query query = query_of("256x8192x8192", "h100-sxm");
  query.regime = Regime::sustained;
  for (const tune::Knob knob : {tune::Knob::power_limit, tune::Knob::clock}) {
    std::vector<Tradeoff> all;
    for (const tune::Setting& setting :
         tune::sweep_settings(predictor, query, knob, tune::usual_settings(query, knob), 10))
      all.push_back(setting.tradeoff);
    ASSERT_EQ(std::ranges::count_if(all, &Tradeoff::is_best), 1);
    const Tradeoff best = *std::ranges::find_if(all, &Tradeoff::is_best);
    EXPECT_LE(best.time_ratio, 1.1);
    EXPECT_LT(best.most_energy_ratio, 1);
    for (std::size_t at = 1; at < all.size(); ++at)
      EXPECT_GE(all[at].time_ratio, 0.9999 * all[at - 1].time_ratio);
  }
}

TEST(Advice, PadsTheClassicVocabularyAndLeavesGoodShapesAlone) {
  Predictor predictor(built_in_model());
  const Query query = query_of("8192x50257x768", "a100");
  const std::vector<tune::Advice> advice = tune::advise(predictor, query);
  ASSERT_FALSE(advice.empty());
  EXPECT_GT(advice.front().gemm.n, 50257);
  EXPECT_EQ(advice.front().gemm.n % 8, 0);
  EXPECT_GT(advice.front().gain, 1.5);
  EXPECT_DOUBLE_EQ(advice.front().gain,
                   predictor.predict(query).runtime_ms / advice.front().prediction.runtime_ms);
  EXPECT_TRUE(tune::advise(predictor, query_of("8192x8192x8192", "a100")).empty());
}

TEST(TileStudy, PutsSixteenFirstWithThePapersSpeedUps) {
  Predictor predictor(built_in_model());
  for (const char* shape : {"4096x4096x4096", "8192x8192x8192", "4096x8192x4096"}) {
    Query query = query_of(shape, "rtx-4070", Dtype::fp32);
    query.gemm.layout = Layout::tt;
    const std::vector<tune::Ranked> ranking =
        tune::rank(predictor, query, candidates_of(query, "tiled"));
    std::map<std::size_t, double> over_best;
    for (const tune::Ranked& one : ranking)
      over_best[one.index + 1] = one.prediction.runtime_ms / ranking.front().prediction.runtime_ms;
    EXPECT_EQ(ranking.front().index + 1, 16) << shape;
    for (const auto& [tile, least, most] :
         {std::tuple{1, 136.0, 238.0}, {4, 3.4, 6.1}, {8, 1.2, 2.3}, {32, 1.0, 1.14}}) {
      EXPECT_GE(over_best[tile], least) << shape << " tile " << tile;
      EXPECT_LE(over_best[tile], most) << shape << " tile " << tile;
    }
  }
}

}  // namespace gemmcast::test
