// One question, asked in two ways, has one answer.

#include "asking.hpp"
#include "properties.hpp"

namespace gemmcast::test {
namespace {

constexpr int kQuestions = 20;

bool agree(double left, double right) { return std::abs(left / right - 1) < 1e-9; }

std::string any_cluster() {
  return fmt::format(
      "device={} {} {} {}", one_of({"h100-sxm", "a100", "l40s", "rtx-4090", "gb200", "mi300x"}),
      one_of({"", "", "link=pcie", "link=pcie-dual"}),
      one_of({"", "node-gpus=4", "gpus-per-node=2"}), one_of({"", "network-gbps=100"}));
}

}  // namespace

TEST(TwoWays, TensorParallelismWaitsForTheAllReducesThatPredictTimes) {
  check_property(
      [] {
        Asker asker;
        const std::string cluster = any_cluster();
        const int gpus = one_of({2, 4, 8, 16}), tokens = pick(1, 4096);
        const double one_ms = asker.figure(
            "predict",
            fmt::format("op=all_reduce gpus={} bytes={} {}", gpus, 2 * 4096 * tokens, cluster),
            "pred_runtime_ms");
        RC_ASSERT(
            agree(64 * one_ms,
                  asker.figure("network",
                               fmt::format("network=llama-3.1-8b tensor={} seq={} stack={} {}",
                                           gpus, tokens, one_of({"eager", "compiled"}), cluster),
                               "pred_communication_ms")));
      },
      kQuestions);
}

TEST(TwoWays, ACompiledTrainingStepIsThePlans) {
  check_property(
      [] {
        Asker asker;
        const int tensor = one_of({1, 2}), pipeline = one_of({1, 2}), replicas = one_of({1, 2, 8}),
                  batch = one_of({1, 4});
        const std::string job = fmt::format(
            "gpus={} tensor={} pipeline={} sequence={} dtype=bf16 {} {} {}",
            tensor * pipeline * replicas, tensor, pipeline, pick(64, 4096),
            one_of({"", "framework=torchtitan"}), one_of({"", "power-limit=80%"}), any_cluster());
        const char* model = one_of({"llama-3.1-8b", "gpt2_large", "bert_large"});
        const app::Record step = asker.ask(
            "network",
            fmt::format("network={} mode=train stack=compiled batch={} microbatches={} {}", model,
                        batch, pipeline > 1 ? batch : 1, job));
        const app::Record plan = asker.ask(
            "plan training", fmt::format("config={} micro-batch={} global-batch={} context=1 {}",
                                         model, pipeline > 1 ? 1 : batch, batch * replicas, job));
        for (const auto& [ours, plans] : {std::pair{"pred_step_ms", "pred_step_ms"},
                                          {"pred_step_hi_ms", "pred_step_hi_ms"},
                                          {"memory_gb", "pred_memory_gib"},
                                          {"pred_peak_share", "pred_mfu"}})
          RC_ASSERT(agree(step.number(ours).value(), plan.number(plans).value()));
      },
      kQuestions);
}

TEST(TwoWays, ALanguageModelIsComparedAsAStaticBatchIsPlanned) {
  check_property(
      [] {
        Asker asker;
        const int batch = pick(1, 16), tensor = one_of({1, 2, 4});
        const std::string job = fmt::format(
            "tensor={0} gpus={0} pipeline=1 input-tokens={1} output-tokens={2} {3} {4} {5}", tensor,
            pick(1, 600), pick(2, 300), one_of({"", "engine=vllm", "engine=sglang"}),
            one_of({"", "weights=int4", "weight-bits=8"}), any_cluster());
        const app::Record compared = asker.ask(
            "compare", fmt::format("SUBJECT=llama-3.1-8b dtype=bf16 batch={} {}", batch, job));
        const app::Record plan = asker.ask(
            "plan serving",
            fmt::format("config=llama-3.1-8b batching=static concurrency={} {}", batch, job));
        RC_PRE(plan.number("pred_batch") == batch);
        for (const auto& [ours, plans] : {std::pair{"throughput", "pred_output_tokens_per_s"},
                                          {"pred_first_token_ms", "pred_ttft_ms"},
                                          {"pred_decode_ms", "pred_tpot_ms"}})
          RC_ASSERT(agree(compared.number(ours).value(), plan.number(plans).value()));
        RC_ASSERT(agree(compared.number("pred_generation_power_w").value(),
                        tensor * plan.number("pred_gpu_power_w").value()));
      },
      kQuestions);
}

TEST(TwoWays, ARackIsOneNodeInEveryCommand) {
  Asker asker;
  const std::string plan =
      "config=llama-3.1-405b device=gb200 tensor=16 pipeline=1 concurrency=32 ";
  const double usual_ms = asker.figure("plan serving", plan, "pred_tpot_ms");
  for (const char* flag : {"link=nvswitch", "network-gbps=400", "gpus-per-node=4"})
    EXPECT_EQ(asker.figure("plan serving", plan + flag, "pred_tpot_ms"), usual_ms) << flag;
  EXPECT_TRUE(asker.was_told("stays its rack's 72"));
  for (const char* flag : {"gpus-per-node=8", "link=nvswitch+network-4-per-node"})
    EXPECT_GT(asker.figure("plan serving", plan + flag, "pred_tpot_ms"), usual_ms) << flag;
  EXPECT_EQ(asker.figure("predict", "op=all_reduce gpus=16 bytes=64Mi device=gb200", "node_gpus"),
            72);
}

TEST(TwoWays, EveryCommandFollowsTimingsOfCollectives) {
  const std::string timings =
      "op,gpus,bytes,runtime_ms\nall_reduce,8,1048576,0.2\nall_reduce,8,33554432,1\nall_reduce,8,"
      "1073741824,20\n";
  const ScratchFolder folder;
  const std::string link = " link=" + folder.write("nccl.csv", timings);
  Asker usual, own(Asker().calibrate(timings, "device=h100-sxm").model);
  for (const auto& [command, flags, column] :
       {std::tuple{"network", "network=llama-3.1-70b seq=2048", "pred_communication_ms"},
        {"plan training", "config=llama-3.1-8b", "pred_step_communication_ms"},
        {"plan serving", "config=llama-3.1-70b concurrency=256", "pred_step_communication_ms"}}) {
    const std::string job = flags + std::string(" device=h100-sxm gpus=8 tensor=8 pipeline=1");
    const double own_ms = own.figure(command, job, column);
    EXPECT_GT(own_ms, 2 * usual.figure(command, job, column)) << command;
    EXPECT_DOUBLE_EQ(usual.figure(command, job + link, column), own_ms) << command;
  }
  EXPECT_EQ(own.told, "");
}

}  // namespace gemmcast::test
