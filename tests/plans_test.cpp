#include "asking.hpp"
#include "properties.hpp"

namespace gemmcast::test {
namespace {

constexpr double kLlamaParameters = 8.03e9;

ServingChoice served(std::string_view flags) {
  app::Form form("plan serving");
  fill_in(form, flags);
  return Session().plan(std::get<ServingRequest>(form.request)).choice;
}

TrainingChoice trained(std::string_view flags) {
  app::Form form("plan training");
  fill_in(form, flags);
  return Session().plan(std::get<TrainingRequest>(form.request)).choice;
}

TrainingPrediction llama_step(const std::string& flags) {
  return trained("config=llama-3.1-8b device=h100-sxm gpus=8 tensor=1 pipeline=1 context=1 " +
                 flags)
      .options.at(0)
      .prediction;
}

}  // namespace

TEST(Serving, KeepsLittlesLawAndTheMemorysRate) {
  check_property(
      [] {
        const int concurrency = pick(1, 200), output = pick(2, 1000);
        const ServingPrediction p =
            served(fmt::format("config=llama-3.1-8b device=h100-sxm gpus=1 concurrency={} "
                               "input-tokens={} output-tokens={}",
                               concurrency, pick(1, 2000), output))
                .options.at(0)
                .prediction;
        const double turn_s = 1e-3 * (p.ttft.mean_ms + (output - 1) * p.tpot.mean_ms);
        RC_ASSERT(std::abs(p.output_tokens_per_s / output * turn_s / concurrency - 1) < 0.1);
        RC_ASSERT(p.tpot_interval_ms.low > 2 * 7.5e9 / 3.4e9 &&
                  p.tpot_interval_ms.contains(p.tpot.mean_ms));
        RC_ASSERT(p.memory.total_bytes() < 80 * 0x1p30);
      },
      20);
}

TEST(Serving, MeetsItsTargetsOrSaysWhatBinds) {
  const std::string job = "config=llama-3.1-70b device=h100-sxm rate=10 ";
  for (const ServingOption& option : served(job + "tpot=30 ttft=800").options) {
    EXPECT_TRUE(option.binds.empty() && option.prediction.fits);
    EXPECT_TRUE(option.prediction.tpot.mean_ms <= 30 && option.prediction.ttft.mean_ms <= 800);
    EXPECT_NEAR(
        static_cast<double>(option.serving.replicas) * option.prediction.output_tokens_per_s,
        10 * 256, 3);
  }
  EXPECT_TRUE(served(job + "tpot=1").options.at(0).binds.starts_with("time per output token"));
  EXPECT_TRUE(served(job + "gpus=1").options.at(0).binds.starts_with("memory"));
}

TEST(Serving, HoldsTwiceTheTokensInAnEightBitCache) {
  const auto tokens = [](const std::string& dtype) {
    return served("config=llama-3.1-8b device=h100-sxm gpus=1 concurrency=8 kv-dtype=" + dtype)
        .options.at(0)
        .prediction.start.cache_tokens;
  };
  EXPECT_NEAR(tokens("fp8") / tokens("bf16"), 2, 0.01);
}

TEST(Training, KeepsZerosCounts) {
  for (const auto& [shard, weights, gradients, optimizer] : {std::tuple{"none", 2.0, 2.0, 12.0},
                                                             {"optimizer", 2, 2, 1.5},
                                                             {"gradients", 2, 0.25, 1.5},
                                                             {"full", 0.25, 0.25, 1.5}}) {
    const Memory memory = llama_step(std::string("shard=") + shard).memory;
    EXPECT_NEAR(memory.weights_bytes / kLlamaParameters, weights, 0.01) << shard;
    EXPECT_NEAR(memory.gradients_bytes / kLlamaParameters, gradients, 0.01) << shard;
    EXPECT_NEAR(memory.optimizer_bytes / kLlamaParameters, optimizer, 0.01) << shard;
  }
}

TEST(Training, TradesTimeForMemoryByRecomputing) {
  const TrainingPrediction kept = llama_step("shard=full sequence=8192");
  const TrainingPrediction again = llama_step("shard=full sequence=8192 recompute=full");
  EXPECT_LT(again.memory.activations_bytes, 0.2 * kept.memory.activations_bytes);
  EXPECT_NEAR(again.step.gemm_ms / kept.step.gemm_ms, 4.0 / 3, 0.07);
  EXPECT_LT(again.mfu, kept.mfu);
}

TEST(Training, HasThePipelinesBubble) {
  const auto bubble = [](int microbatches, int virtual_stages) {
    const StepTime step =
        trained(fmt::format("config=llama-3.1-70b device=h100-sxm gpus=32 tensor=8 pipeline=4 "
                            "context=1 global-batch={} virtual-stages={}",
                            microbatches, virtual_stages))
            .options.at(0)
            .prediction.step;
    return step.idle_ms / step.total_ms();
  };
  EXPECT_NEAR(bubble(4, 1), 3.0 / 7, 0.04);
  EXPECT_NEAR(bubble(4, 4), 0.75 / 4.75, 0.04);
  EXPECT_LT(bubble(128, 1), 0.07);
}

TEST(Training, RanksOnlyWhatFitsOrNamesWhatWould) {
  const std::vector<TrainingOption> options =
      trained("config=llama-3.1-8b device=a100-sxm-40gb gpus=8").options;
  EXPECT_GT(options.size(), 1U);
  for (const TrainingOption& option : options) EXPECT_TRUE(option.prediction.fits);
  const TrainingChoice none = trained("config=llama-3.1-8b device=rtx-4090 gpus=1");
  EXPECT_FALSE(none.options.at(0).prediction.fits);
  EXPECT_TRUE(std::ranges::any_of(
      none.advice, [](const std::string& line) { return line.starts_with("--lora-rank 16"); }));
}

}  // namespace gemmcast::test
