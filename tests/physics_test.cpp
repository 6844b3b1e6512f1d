#include "ops/gemm/constants.hpp"
#include "ops/gemm/estimator.hpp"
#include "ops/gemm/tiling.hpp"
#include "support.hpp"

namespace gemmcast::test {

namespace {

physics::Estimate estimate(const Query& query) {
  return physics::Estimator(query, physics::starting_constants(query)).estimate(query);
}

}  // namespace

TEST(Occupancy, MatchesCudaForThePapersTiles) {
  const std::map<int, int> blocks_by_tile{{1, 24}, {4, 24}, {8, 24}, {16, 6}, {32, 1}};
  Query query = query_of("64x64x64", "rtx-4070", Dtype::fp32);
  query.kernel = decode_kernel_label("tiled").kernel;
  for (const auto& [edge, blocks] : blocks_by_tile) {
    set_tile(query.kernel, std::to_string(edge));
    EXPECT_EQ(physics::given_tile(query).occupancy.blocks_per_sm, blocks) << edge;
  }
}

TEST(Physics, SaysWhatBoundsAGemm) {
  EXPECT_EQ(estimate(query_of("8x8x8", "h100")).bound, Bound::launch);
  EXPECT_EQ(estimate(query_of("1x16384x16384", "h100")).bound, Bound::memory);
  EXPECT_EQ(estimate(query_of("8192x8192x8192", "h20")).bound, Bound::compute);
  EXPECT_EQ(estimate(query_of("8192x8192x8192", "l4")).bound, Bound::power);
}

TEST(Physics, ChargesForAWaveThatIsNearlyEmpty) {
  Query query = query_of("13824x128x8192", "a100", Dtype::fp32);
  set_tile(query.kernel, "128x128");
  const physics::Estimate full = estimate(query);
  ASSERT_EQ(full.schedule.blocks, query.device->sm_count);
  query.gemm.m += 1;
  EXPECT_GT(estimate(query).runtime_ms, 1.5 * full.runtime_ms);
}

TEST(Physics, ChargesForMisalignmentOnlyAlongRows) {
  const double aligned_ms = estimate(query_of("4096x4096x4096", "a100")).runtime_ms;
  EXPECT_GT(estimate(query_of("4096x4096x4095", "a100")).runtime_ms, 1.5 * aligned_ms);
  Query odd_m = query_of("4095x4096x4096", "a100");
  EXPECT_LT(estimate(odd_m).runtime_ms, 1.01 * aligned_ms);
  odd_m.gemm.layout = Layout::nn;
  EXPECT_GT(estimate(odd_m).runtime_ms, 1.5 * aligned_ms);
}

TEST(Physics, AnswersForBetaBatchAndRegime) {
  const Query plain = query_of("16x2048x2048", "l40s");
  const double plain_ms = estimate(plain).runtime_ms;
  const auto changed_ms = [&](const auto& change) {
    Query query = plain;
    change(query);
    return estimate(query).runtime_ms;
  };
  EXPECT_GT(changed_ms([](Query& query) { query.gemm.beta = 1; }), plain_ms);
  EXPECT_GT(changed_ms([](Query& query) { query.gemm.batch = 64; }), 30 * plain_ms);
  EXPECT_GT(changed_ms([](Query& query) { query.regime = Regime::cold; }), 1.3 * plain_ms);
  EXPECT_GT(changed_ms([](Query& query) { query.regime = Regime::call; }), plain_ms + 0.01);
}

TEST(Physics, LowersTheClockToMeetALimit) {
  Query query = query_of("8192x8192x8192", "h100");
  query.regime = Regime::sustained;
  const physics::Estimate usual = estimate(query);
  query.power_limit_w = 350;
  const physics::Estimate limited = estimate(query);
  EXPECT_EQ(limited.power_w, 350);
  EXPECT_LT(limited.clock_mhz, 0.8 * usual.clock_mhz);
  EXPECT_GT(limited.runtime_ms, 1.25 * usual.runtime_ms);
}

TEST(Physics, AloneIsSensibleOnEveryDeviceAndDtype) {
  for (const auto& device : catalogue().devices()) {
    for (const Dtype dtype : kDtypes) {
      if (!device->peak_tflops(dtype)) continue;
      for (const char* shape : {"8192x8192x8192", "1x32768x32768"}) {
        const Query query = query_of(shape, device->name, dtype);
        const double ratio = estimate(query).runtime_ms / physics::roofline_ms(query);
        // A 72 W L4 reaches a quarter of its peak.
        EXPECT_TRUE(ratio * device->boost_headroom >= 1 && ratio < 8)
            << device->name << ' ' << to_string(dtype) << ' ' << shape << ' ' << ratio;
      }
    }
  }
}

TEST(Physics, DescribesEachConstantOnce) {
  physics::Constants constants{};
  for (const auto& info : physics::constant_infos()) constants.*info.member += 1;
  for (const auto& info : physics::constant_infos())
    EXPECT_EQ(constants.*info.member, 1) << info.name;
}

}  // namespace gemmcast::test
