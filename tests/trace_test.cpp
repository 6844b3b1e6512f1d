#include "support.hpp"
#include "trace/analysis.hpp"

namespace gemmcast::test {
namespace {

/// A GEMM of 1 ms and a pass over memory of 0.5 ms. The host launches the second late.
Trace two_kernels() {
  return {.device = catalogue().find("a100-sxm-80gb").device,
          .operations = {{.work = Work::gemm,
                          .gemm = Gemm{4096, 4096, 8192},
                          .calls = 1,
                          .kernels = 1,
                          .total_ms = 1},
                         {.work = Work::other, .calls = 1, .kernels = 1, .total_ms = 0.5}},
          .kernels = {{10, 1000, 0, 0}, {3010, 500, 3000, 1}}};
}

trace::Forecast forecast_on(const Trace& traced, std::string_view device) {
  Costs costs(built_in_model());
  return trace::forecast(costs, traced, {catalogue().find(device).device});
}

}  // namespace

TEST(Traces, AreSummedAndShowTheWaitForTheHost) {
  const trace::Summary summary = trace::summarise(two_kernels());
  EXPECT_EQ(summary.kernels, 2);
  EXPECT_DOUBLE_EQ(summary.kernel_ms, 1.5);
  EXPECT_DOUBLE_EQ(summary.busy_ms.value(), 1.5);
  EXPECT_DOUBLE_EQ(summary.span_ms.value(), 3.5);
  EXPECT_TRUE(summary.is_host_bound());
}

TEST(Traces, KeepTheirTimesOnTheirOwnGpuAndTheHostsPaceOnAnother) {
  const trace::Forecast same = forecast_on(two_kernels(), "a100-sxm-80gb");
  EXPECT_DOUBLE_EQ(same.kernel_ms, 1.5);
  EXPECT_NEAR(same.span_ms.value(), 3.5, 1e-9);
  const trace::Forecast quicker = forecast_on(two_kernels(), "b200");
  EXPECT_LT(quicker.kernel_ms, 0.6);
  EXPECT_TRUE(quicker.kernel_interval_ms.contains(quicker.kernel_ms));
  EXPECT_GT(quicker.span_ms, 3);
  EXPECT_TRUE(quicker.energy_j > 0 && quicker.energy_j < *quicker.span_ms * 1e-3 * 1000);
}

TEST(Traces, DoNotTakeAKernelsStagesForItsTile) {
  const auto on_h20_ms = [](const std::string& tile, const std::string& stages) {
    const Trace summary{.device = catalogue().find("a100-sxm-80gb").device,
                        .operations = {{.work = Work::gemm,
                                        .kernel = "ampere_bf16_s16816gemm_bf16_" + tile +
                                                  "_ldg8_f2f_stages_" + stages + "_tn",
                                        .calls = 100,
                                        .kernels = 100,
                                        .total_ms = 100}}};
    return forecast_on(summary, "h20").kernel_ms;
  };
  EXPECT_EQ(on_h20_ms("128x128", "32x5"), on_h20_ms("128x128", "64x3"));
  EXPECT_GT(on_h20_ms("128x128", "32x5"), 130);
  EXPECT_LT(on_h20_ms("32x128", "64x3"), 70);
}

}  // namespace gemmcast::test
