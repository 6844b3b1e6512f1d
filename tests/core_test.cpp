#include "core/text.hpp"
#include "support.hpp"

namespace gemmcast::test {

TEST(Shape, IsReadInItsUsualSpellings) {
  for (const char* text :
       {"4096x11008x512", "4096X11008X512", "4096 x 11008 x 512", "4096.0×11008×5.12e2"}) {
    EXPECT_EQ(shape_text(parse_shape(text)), "4096x11008x512");
  }
}

TEST(Shape, IsRefusedWithItsCause) {
  const std::map<std::string, std::string> causes{{"0x4x4", "m must be positive"},
                                                  {"4x-4x4", "n must be positive"},
                                                  {"4x4xabc", "k is not a number"},
                                                  {"4x4xnan", "not a number"},
                                                  {"4.5x4x4", "whole number"},
                                                  {"4x4", "MxNxK"},
                                                  {"4xx4", "n is empty"},
                                                  {"99999999999999999999x1x1", "too large"},
                                                  {"4294967296x4294967296x1", "overflows"}};
  for (const auto& entry : causes) {
    EXPECT_TRUE(refuses([&] { validate(parse_shape(entry.first)); }, entry.second)) << entry.first;
  }
}

TEST(Gemm, CountsOperationsAndBytes) {
  Gemm gemm{.m = 2, .n = 3, .k = 5, .batch = 7, .dtype = Dtype::fp8};
  EXPECT_EQ(gemm.operations(), 2 * 2 * 3 * 5 * 7);
  EXPECT_EQ(gemm.compulsory_bytes(), 7 * (10 + 15 + 2 * 6));
  gemm.beta = 1;
  EXPECT_EQ(gemm.compulsory_bytes(), 7 * (10 + 15 + 4 * 6));
}

TEST(Dtype, HasItsUsualSpellings) {
  EXPECT_EQ(parse_dtype("half"), Dtype::fp16);
  EXPECT_EQ(parse_dtype(" BF16"), Dtype::bf16);
  EXPECT_EQ(parse_dtype("torch.float32"), Dtype::fp32);
  for (const Dtype dtype : kDtypes) EXPECT_EQ(parse_dtype(to_string(dtype)), dtype);
  EXPECT_TRUE(refuses([] { parse_dtype("fp12"); }, "unknown dtype 'fp12'"));
}

TEST(Query, RefusesWhatTheDeviceCannotDo) {
  EXPECT_TRUE(refuses([] { validate(query_of("8x8x8", "v100", Dtype::bf16)); },
                      "does not support dtype bf16"));
  Query query = query_of("8x8x8", "h100");
  for (const double limit_w : {10.0, 1100.0, std::nan("")}) {
    query.power_limit_w = limit_w;
    EXPECT_TRUE(refuses([&] { validate(query); }, "power limit"));
  }
  query.power_limit_w = 300;
  EXPECT_NO_THROW(validate(query));
  EXPECT_FALSE(power_limit_warning(*query.device, 300));
  EXPECT_TRUE(power_limit_warning(*query.device, 150));
  EXPECT_TRUE(power_limit_warning(*query.device, 701));
  query.sm_clock_mhz = 9000;
  EXPECT_TRUE(refuses([&] { validate(query); }, "clock"));
}

TEST(Text, LosesControlCodesAndNothingElse) {
  EXPECT_EQ(printable("é\x1b[2J\xC2\x9Bz"), "é?[2J?z");
}

}  // namespace gemmcast::test
