// What must hold for any query, of the built-in model and of the physical model alone.

#include "properties.hpp"

namespace gemmcast::test {
namespace {

/// From 1 to 2^`most_doublings`, and a power of two half the time.
std::int64_t any_size(int most_doublings) {
  const double exponent =
      pick(0, 1) == 0 ? pick(0, most_doublings) : pick(0, 1000 * most_doublings) / 1000.0;
  return static_cast<std::int64_t>(std::exp2(exponent));
}

Query any_query(int most_doublings) {
  Query query{.device = catalogue().devices()[static_cast<std::size_t>(
                  pick(0, static_cast<int>(catalogue().devices().size()) - 1))],
              .regime = static_cast<Regime>(pick(0, 3))};
  query.gemm = {.m = any_size(most_doublings),
                .n = any_size(most_doublings),
                .k = any_size(most_doublings),
                .batch = pick(0, 2) == 0 ? any_size(10) : 1,
                .dtype = static_cast<Dtype>(pick(0, 7)),
                .layout = static_cast<Layout>(pick(0, 3)),
                .beta = static_cast<double>(pick(0, 1))};
  if (!query.device->peak_tflops(query.gemm.dtype)) query.gemm.dtype = Dtype::fp16;
  if (pick(0, 3) == 0 && query.gemm.dtype != Dtype::fp4)
    query.gemm.weights = static_cast<Weights>(pick(2, 7));
  if (pick(0, 3) == 0) query.gemm.accumulator = Accumulator::fp16;
  if (pick(0, 3) == 0) query.operands = OperandValues::constant;
  if (pick(0, 7) == 0) query.engine = static_cast<ServingEngine>(pick(0, 2));
  return query;
}

double any_limit_w(const Device& device) {
  return std::lerp(least_working_limit_w(device), device.max_power_limit_w, pick(0, 100) / 100.0);
}

void check_both_models(const std::function<void(Predictor&)>& property) {
  const Model physics_alone;
  for (const Model* model : {&built_in_model(), &physics_alone}) {
    Predictor predictor(*model);
    check_property([&] { property(predictor); });
  }
}

}  // namespace

TEST(Property, AnswersAreWithinTheDeviceAndAgreeWithEachOther) {
  check_both_models([](Predictor& predictor) {
    Query query = any_query(24);
    const Device& device = *query.device;
    if (pick(0, 1) == 0) query.power_limit_w = any_limit_w(device);
    if (pick(0, 1) == 0) query.timer = static_cast<Timer>(pick(0, 3));
    if (pick(0, 3) == 0) {
      query.kernel =
          decode_kernel_label(*rc::gen::element<std::string>("cutlass", "triton", "tiled", "other"))
              .kernel;
      set_tile(query.kernel, std::to_string(any_size(9)));
    }
    const Prediction answer = predictor.predict(query);
    const double power_w = answer.power_w.value();
    RC_ASSERT(std::isfinite(answer.runtime_interval_ms.value().high));
    RC_ASSERT(answer.tflops <= peak_tflops(query) * device.boost_headroom);
    RC_ASSERT((query.gemm.compulsory_bytes() - device.l2_bytes()) / answer.runtime_ms <=
              device.memory_gb_s * 1e6);
    RC_ASSERT(power_w >= device.idle_w);
    RC_ASSERT(power_w <= query.limit_w());
    RC_ASSERT(std::abs(answer.energy_j.value() / (power_w * answer.runtime_ms / 1000) - 1) < 1e-12);
    RC_ASSERT(answer.runtime_interval_ms.value().low > 0.0);
    RC_ASSERT(answer.runtime_interval_ms.value().contains(answer.runtime_ms));
    RC_ASSERT(answer.energy_interval_j.value().high <=
              1.000001 * query.limit_w() * answer.runtime_interval_ms.value().high / 1000);
  });
}

TEST(Property, MuchMoreWorkIsNeverQuicker) {
  check_both_models([](Predictor& predictor) {
    const Query small = any_query(20);
    Query large = small;
    for (std::int64_t* size : {&large.gemm.m, &large.gemm.n, &large.gemm.k}) *size *= pick(8, 16);
    RC_ASSERT(predictor.predict(large).runtime_ms >= predictor.predict(small).runtime_ms);
  });
}

TEST(Property, NoRegimeIsATenthQuickerThanABurst) {
  check_both_models([](Predictor& predictor) {
    Query query = any_query(16);
    query.engine.reset();
    const double regime_ms = predictor.predict(query).runtime_ms;
    query.regime = Regime::burst;
    RC_ASSERT(1.1 * regime_ms >= predictor.predict(query).runtime_ms);
  });
}

TEST(Property, TwiceTheBatchTakesAtMostTwoAndAHalfTimesAsLong) {
  check_both_models([](Predictor& predictor) {
    Query query = any_query(16);
    const double once_ms = predictor.predict(query).runtime_ms;
    query.gemm.batch *= 2;
    RC_ASSERT(predictor.predict(query).runtime_ms <= 2.5 * once_ms);
  });
}

TEST(Property, ConstantOperandsAreNeverSlower) {
  check_both_models([](Predictor& predictor) {
    Query query = any_query(16);
    query.operands = OperandValues::random;
    const double random_ms = predictor.predict(query).runtime_ms;
    query.operands = OperandValues::constant;
    RC_ASSERT(predictor.predict(query).runtime_ms <= random_ms * (1 + 1e-4));
  });
}

TEST(Property, ALowerLimitIsNeverQuicker) {
  check_both_models([](Predictor& predictor) {
    Query query = any_query(16);
    const double first_w = any_limit_w(*query.device);
    const double second_w = any_limit_w(*query.device);
    query.power_limit_w = std::max(first_w, second_w);
    const double quicker_ms = predictor.predict(query).runtime_ms;
    query.power_limit_w = std::min(first_w, second_w);
    RC_ASSERT(predictor.predict(query).runtime_ms >= quicker_ms * (1 - 1e-4));
  });
}

TEST(Property, AnAnswerDoesNotDependOnItsCompany) {
  check_property([] {
    std::vector<Query> queries(9, any_query(14));
    for (Query& query : queries) query.gemm.m = any_size(14);
    queries[7] = any_query(14);
    const std::vector<Prediction> together = Predictor(built_in_model()).predict(queries);
    for (std::size_t at = 1; at < queries.size(); at += 7) {
      const Prediction alone = Predictor(built_in_model()).predict(queries[at]);
      RC_ASSERT(alone.runtime_ms == together[at].runtime_ms);
      RC_ASSERT(alone.power_w.value() == together[at].power_w.value());
    }
  });
}

TEST(BuiltInModel, IsSmallAndHasThePapersGpu) {
  std::uintmax_t bytes = 0;
  for (const auto& file : std::filesystem::directory_iterator(GEMMCAST_SOURCE_DIR "/models"))
    bytes += file.file_size();
  EXPECT_LE(bytes, 16'000'000);
  Query query = query_of("2048x2048x2048", "rtx-4070", Dtype::fp32);
  query.kernel = decode_kernel_label("cutlass_simt_sgemm_128x128_8x2_tn_align1").kernel;
  const Prediction answer = Predictor(built_in_model()).predict(query);
  EXPECT_EQ(answer.basis, Basis::calibrated);
  // The paper read its power after each kernel had ended, so none of it may have been learnt.
  EXPECT_EQ(answer.power_basis, Basis::specification);
  EXPECT_GT(answer.power_w.value(), 100);
}

TEST(BuiltInModel, CoversEveryDeviceAndDtypeOfThePublicData) {
  const std::filesystem::path folder = GEMMCAST_SOURCE_DIR "/../shared/data/gemm";
  if (!std::filesystem::exists(folder)) GTEST_SKIP() << "../shared is absent";
  for (const auto& file : std::filesystem::directory_iterator(folder)) {
    Query last;
    for (const Measurement& row : read_measurements(file.path(), catalogue())) {
      if (row.query.device == last.device && row.query.gemm.dtype == last.gemm.dtype) continue;
      last = row.query;
      ASSERT_TRUE(has_measurements(built_in_model(), last)) << row.location();
    }
  }
}

}  // namespace gemmcast::test
