#include "asking.hpp"

namespace gemmcast::test {
namespace {

NetworkPrediction forecast(const char* name, const char* device,
                           const NetworkSettings& settings = {}) {
  return Session().network({name, device, settings}).runs.at(0).prediction;
}

}  // namespace

TEST(Networks, AreSoundOnEveryDevice) {
  for (const char* name : {"mobilenet_v2", "bert_base", "llama_3_8b"}) {
    const CompareResult result =
        Session().compare({name, {"all"}, {.dtype = Dtype::fp32, .batches = {8}}});
    EXPECT_GT(result.contenders.size(), 100U);
    for (const Contender& one : result.contenders) {
      const NetworkPrediction& answer = std::get<NetworkRun>(one.answer).prediction;
      SCOPED_TRACE(one.cluster.device->name + " " + name);
      ASSERT_TRUE(answer.step_interval_ms.low < answer.step.total_ms() &&
                  answer.step.total_ms() < answer.step_interval_ms.high);
      ASSERT_TRUE(answer.peak_share > 0 && answer.peak_share < 1);
      ASSERT_TRUE(answer.power_w >= one.cluster.device->idle_w &&
                  answer.power_w <= 1.0001 * one.cluster.device->tdp_w);
    }
  }
}

TEST(Networks, AreBoundByTheHostAtSmallBatches) {
  const NetworkPrediction one = forecast("resnet50", "h100-sxm");
  EXPECT_GT(one.step.host_ms, one.step.compute_ms());
  EXPECT_LT(forecast("resnet50", "h100-sxm", {.batches = {256}}).step.host_ms,
            0.1 * one.step.host_ms);
  EXPECT_NEAR(forecast("resnet50", "h100-sxm", {.jobs = 2}).samples_per_s / one.samples_per_s, 2,
              1e-6);
  EXPECT_LT(forecast("resnet50", "h100-sxm", {.jobs = 64}).samples_per_s / one.samples_per_s, 48);
  EXPECT_LT(forecast("resnet50", "h100-sxm", {.stack = Stack::compiled}).step.total_ms(),
            one.step.total_ms() / 2);
}

TEST(Networks, DecodeAtTheRateThatWeightsStream) {
  NetworkSettings settings{.stack = Stack::compiled};
  const NetworkPrediction full = forecast("llama_3_8b", "rtx-4090", settings);
  EXPECT_GT(full.generation->decode_ms, 15e9 / 1008e6);
  EXPECT_LT(full.generation->decode_ms, 1.5 * 15e9 / 1008e6);
  EXPECT_FALSE(forecast("llama_3_70b", "rtx-4090", settings).fits);
  settings.weights = Weights::int4;
  const NetworkPrediction narrow = forecast("llama_3_8b", "rtx-4090", settings);
  EXPECT_LT(narrow.generation->decode_ms, 0.55 * full.generation->decode_ms);
  EXPECT_LT(narrow.memory_bytes, 0.45 * full.memory_bytes);
}

TEST(Networks, SlowDownAndDrawLessUnderAPowerLimit) {
  const NetworkPrediction free = forecast("llama_3_8b", "h100-sxm", {.batches = {16}});
  const NetworkPrediction held =
      forecast("llama_3_8b", "h100-sxm", {.batches = {16}, .cluster = {{{350}}}});
  EXPECT_GT(held.step.total_ms(), 1.1 * free.step.total_ms());
  EXPECT_LE(held.power_w, 350.01);
}

TEST(Networks, LoseMoreOnSlowerLinksAndMoreGpus) {
  const auto efficiency = [](const char* link, int gpus) {
    return Asker().figure(
        "network",
        fmt::format("network=bert_large device=a100 mode=train batch=8 link={} gpus={}", link,
                    gpus),
        "pred_efficiency");
  };
  EXPECT_LT(efficiency("nvswitch", 2), 1);
  EXPECT_LT(efficiency("nvswitch", 4096), efficiency("nvswitch", 8));
  EXPECT_LT(efficiency("pcie", 8), efficiency("nvswitch", 8));
  EXPECT_LT(efficiency("pcie-dual", 8), efficiency("pcie", 8));
  EXPECT_EQ(efficiency("pcie-dual", 4), efficiency("pcie", 4));
}

TEST(Networks, SplitWeightsByTensorAndPipeline) {
  const double one_ms = forecast("llama_3_70b", "h100-sxm", {.batches = {16}}).step.total_ms();
  const NetworkPrediction tensor =
      forecast("llama_3_70b", "h100-sxm", {.batches = {16}, .tensor = 4});
  EXPECT_TRUE(tensor.fits && tensor.step.communication_ms > 0);
  EXPECT_TRUE(tensor.step.total_ms() < one_ms / 2.5 && tensor.step.total_ms() > one_ms / 4);
  const StepTime pipeline =
      forecast("llama_3_70b", "h100-sxm", {.batches = {16}, .pipeline = 4}).step;
  EXPECT_NEAR(pipeline.idle_ms / pipeline.total_ms(), 3.0 / 19, 0.04);
  EXPECT_TRUE(refuses([] { forecast("llama_3_70b", "h100-sxm", {.gpus = {6}, .pipeline = 4}); },
                      "do not divide"));
}

}  // namespace gemmcast::test
