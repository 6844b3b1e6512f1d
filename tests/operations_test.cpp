// Attention and expert layers.

#include "ops/attention/attention.hpp"
#include "ops/experts/experts.hpp"
#include "ops/registry.hpp"
#include "properties.hpp"

namespace gemmcast::test {
namespace {

Query asking_about(std::shared_ptr<const Operation> operation, std::int64_t batch = 1,
                   std::string_view device = "h100-sxm") {
  Query query{{.batch = batch, .dtype = Dtype::bf16}, catalogue().find(device).device};
  query.operation = std::move(operation);
  return query;
}

double layer_ms(const Query& query) {
  return Predictor(built_in_model()).predict(query).runtime_ms;
}

/// Its time is possible and within its interval, and its cells read back as itself.
void check_operation(const Query& query) {
  static Predictor predictor(built_in_model());
  const Prediction prediction = predictor.predict(query);
  RC_ASSERT(kMostOverPeak * prediction.runtime_ms >= learn::family_of(query).least_ms(query));
  RC_ASSERT(prediction.runtime_interval_ms.value().contains(prediction.runtime_ms));
  Query again = query;
  again.operation = ops::read_operation(ops::cells_of(*query.operation), query);
  RC_ASSERT(predictor.predict(again).runtime_ms == prediction.runtime_ms);
}

constexpr ops::attention::Shape kDecoding{.queries = 1,
                                          .keys = 8192,
                                          .heads = 32,
                                          .kv_heads = 8,
                                          .head_dim = 128,
                                          .value_dim = 128,
                                          .kv_dtype = Dtype::bf16};
constexpr ops::experts::Shape kMixtral{
    .tokens = 1, .hidden = 4096, .intermediate = 14336, .experts = 8, .active = 2};

}  // namespace

TEST(Attention, IsSoundForAnyShape) {
  check_property([] {
    const int queries = one_of({1, 1, pick(2, 8192)}), kv_heads = one_of({1, 2, 8}),
              width = one_of({64, 128, 256});
    const ops::attention::Shape shape{queries,
                                      queries + pick(0, 30000),
                                      kv_heads * one_of<std::int64_t>({1, 4, 8}),
                                      kv_heads,
                                      width,
                                      width,
                                      one_of({0, 1024})};
    check_operation(asking_about(ops::attention::operation(shape), pick(1, 64),
                                 one_of({"h100-sxm", "l4", "mi300x", "b200"})));
  });
}

TEST(Attention, CountsWhatTheMaskLeaves) {
  ops::attention::Shape shape = kDecoding;
  shape.queries = shape.keys;
  const auto operations = [&] {
    return learn::operations_of(asking_about(ops::attention::operation(shape)));
  };
  const double causal = operations();
  shape.is_causal = false;
  EXPECT_DOUBLE_EQ(operations(), 4.0 * 32 * 128 * 8192 * 8192);
  EXPECT_NEAR(causal / operations(), 0.5, 1e-3);
}

TEST(Attention, DecodesAtTheRateThatItsCacheStreams) {
  const double cache_ms = 64.0 * 8192 * 8 * 256 * 2 / 3.35e9;
  const double whole_ms = layer_ms(asking_about(ops::attention::operation(kDecoding), 64));
  EXPECT_TRUE(whole_ms > cache_ms && whole_ms < 1.5 * cache_ms) << whole_ms;
  ops::attention::Shape windowed = kDecoding;
  windowed.window = 1024;
  EXPECT_LT(layer_ms(asking_about(ops::attention::operation(windowed), 64)), 0.25 * whole_ms);
  windowed.kv_heads = 5;
  EXPECT_TRUE(refuses([&] { ops::attention::operation(windowed); }, "kv_heads"));
}

TEST(Experts, AreSoundForAnyShape) {
  check_property([] {
    const ops::experts::Shape shape{pick(1, 8192),        512L * pick(2, 16), 256L * pick(2, 32),
                                    one_of({8, 64, 256}), one_of({1, 2, 8}),  one_of({1, 2}),
                                    one_of({1, 4})};
    check_operation(asking_about(ops::experts::operation(shape), 1,
                                 one_of({"h100-sxm", "l4", "mi300x", "b200"})));
  });
}

TEST(Experts, StreamOnlyThoseThatTokensReach) {
  const double one_expert_ms = 2 * kMixtral.weights() / 3.35e9;
  ops::experts::Shape shape = kMixtral;
  EXPECT_NEAR(layer_ms(asking_about(ops::experts::operation(shape))) / one_expert_ms, 2.6, 0.6);
  shape.tokens = 64;
  EXPECT_NEAR(layer_ms(asking_about(ops::experts::operation(shape))) / one_expert_ms, 10, 2);
  shape.active = 9;
  EXPECT_TRUE(refuses([&] { ops::experts::operation(shape); }, "active"));
}

TEST(Experts, WaitForTheBusiestRank) {
  ops::experts::Shape shape{.tokens = 8192,
                            .hidden = 7168,
                            .intermediate = 2048,
                            .experts = 256,
                            .active = 8,
                            .expert = 32};
  const double balanced_ms = layer_ms(asking_about(ops::experts::operation(shape)));
  shape.routing = {ops::experts::Routing::Kind::power_law, 1.2};
  EXPECT_GT(layer_ms(asking_about(ops::experts::operation(shape))), 1.2 * balanced_ms);
}

}  // namespace gemmcast::test
