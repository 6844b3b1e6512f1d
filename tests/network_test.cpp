#include "support.hpp"

namespace gemmcast::test {
namespace {

using system::Mode;
using system::NetworkPrediction;
using workload::find_built_in;

system::Run run_on(const char* device, std::int64_t batch = 1) {
  return {.device = catalogue().find(device).device, .batch = batch};
}

NetworkPrediction forecast(const char* name, const system::Run& run) {
  Predictor predictor(built_in_model());
  return system::NetworkPlan(predictor, find_built_in(name).value(), run).predict();
}

double parameters_of(const std::string& config) {
  return workload::parse_workload("config.json", config).parameters();
}

}  // namespace

TEST(Workloads, MatchThePublishedCounts) {
  // Millions of parameters and billions of multiply-adds, from timm and torchvision.
  for (const auto& [name, size, millions, billions] : {std::tuple{"resnet18", 224, 11.69, 1.82},
                                                       {"ResNet-50", 224, 25.56, 4.11},
                                                       {"resnet50", 176, 25.56, 2.62},
                                                       {"resnet101", 160, 44.55, 4.0},
                                                       {"resnet152", 288, 60.19, 19.11},
                                                       {"vgg16", 224, 138.36, 15.47},
                                                       {"alexnet", 224, 61.10, 0.714},
                                                       {"inception_v3", 299, 23.83, 5.73},
                                                       {"mobilenet_v2", 224, 3.5, 0.31},
                                                       {"efficientnet_v2_l", 384, 118.52, 36.1},
                                                       {"efficientnet_v2_l", 480, 118.52, 56.4},
                                                       {"ViT-B/16", 224, 86.57, 17.58}}) {
    const workload::Workload network = find_built_in(name, size).value();
    EXPECT_NEAR(network.parameters() / 1e6 / millions, 1, 0.002) << name;
    EXPECT_NEAR(network.forward_macs() / 1e9 / billions, 1,
                network.name == "mobilenet_v2" ? 0.04 : 0.01)
        << name;
  }
  for (const auto& [name, millions] : {std::pair{"bert_base", 109.48},
                                       {"bert_large", 335.14},
                                       {"gpt2_large", 774.03},
                                       {"opt_1.3b", 1315.8},
                                       {"llama_3.1_8b", 8030.3},
                                       {"llama_3.1_70b", 70554.0},
                                       {"llama_3.1_405b", 405853.0}})
    EXPECT_NEAR(find_built_in(name)->parameters() / 1e6 / millions, 1, 0.001) << name;
}

TEST(Workloads, ComeBackWholeFromTheirFile) {
  for (const std::string& name : workload::built_in_names()) {
    const workload::Workload network = find_built_in(name).value();
    EXPECT_TRUE(workload::parse_workload("file", to_json(network)) == network) << name;
  }
}

TEST(Workloads, ListWhatCannotBeCostedAndRefuseWhatIsMisspelt) {
  const auto parse = [](const std::string& operations, int version = 1) {
    return workload::parse_workload("w.json", "{\"gemmcast_workload\": " + std::to_string(version) +
                                                  ", \"operations\": [" + operations + "]}");
  };
  const workload::Workload network = parse(
      R"({"Kind": "GEMM", "M": "8", "n": 16.0, "k": 32, "count": 2}, {"kind": "fft", "size": 9})");
  EXPECT_EQ(network.parameters(), 1024);
  EXPECT_EQ(network.uncosted(), std::vector<std::string>{"fft"});
  EXPECT_TRUE(refuses([&] { parse(R"({"kind": "gemm", "m": 1, "n": 1, "k": 1, "cuont": 2})"); },
                      "operation 1: unknown field 'cuont'"));
  EXPECT_TRUE(refuses([&] { parse(R"({"kind": "gemm", "m": 1, "n": -1, "k": 1})"); },
                      "n must be positive"));
  EXPECT_TRUE(refuses([&] { parse("", 2); }, "newer"));
}

TEST(HuggingFace, CountsTheFamiliesParameters) {
  // Each is the family's published total.
  EXPECT_NEAR(
      parameters_of(
          R"({"model_type": "gemma2", "num_hidden_layers": 42, "hidden_size": 3584, "num_attention_heads": 16, "num_key_value_heads": 8,
      "head_dim": 256, "intermediate_size": 14336, "vocab_size": 256000, "sliding_window": 4096})") /
          9.242e9,
      1, 0.002);
  EXPECT_NEAR(
      parameters_of(
          R"({"model_type": "qwen2", "num_hidden_layers": 24, "hidden_size": 896, "num_attention_heads": 14, "num_key_value_heads": 2,
      "intermediate_size": 4864, "vocab_size": 151936, "tie_word_embeddings": true})") /
          494.03e6,
      1, 0.002);
  EXPECT_NEAR(
      parameters_of(
          R"({"model_type": "qwen3_moe", "num_hidden_layers": 48, "hidden_size": 2048, "num_attention_heads": 32, "num_key_value_heads": 4, "head_dim": 128,
      "intermediate_size": 6144, "moe_intermediate_size": 768, "num_experts": 128, "num_experts_per_tok": 8, "vocab_size": 151936})") /
          30.53e9,
      1, 0.002);
  EXPECT_TRUE(refuses(
      [] { parameters_of(R"({"model_type": "mamba", "architectures": ["MambaForCausalLM"]})"); },
      "'mamba' ('MambaForCausalLM') is not known"));
}

TEST(Networks, AreSoundOnEveryDevice) {
  Predictor predictor(built_in_model());
  for (const char* name : {"mobilenet_v2", "bert_base", "llama_3_8b"}) {
    const workload::Workload network = find_built_in(name).value();
    for (const auto& device : catalogue().devices()) {
      const NetworkPrediction answer =
          system::NetworkPlan(predictor, network,
                              {.device = device, .dtype = Dtype::fp32, .batch = 8})
              .predict();
      SCOPED_TRACE(device->name + " " + name);
      ASSERT_TRUE(answer.step_interval_ms.low < answer.step_ms &&
                  answer.step_ms < answer.step_interval_ms.high);
      ASSERT_TRUE(answer.peak_share > 0 && answer.peak_share < 1.1);
      ASSERT_TRUE(answer.power_w >= device->idle_w && answer.power_w <= 1.0001 * device->tdp_w);
      ASSERT_NEAR(
          answer.compute_ms + answer.host_wait_ms + answer.communication_ms + answer.idle_ms,
          answer.step_ms, 1e-9 * answer.step_ms);
    }
  }
}

TEST(Networks, AreBoundByTheHostAtSmallBatches) {
  system::Run run = run_on("h100-sxm");
  const NetworkPrediction one = forecast("resnet50", run);
  EXPECT_GT(one.host_wait_ms, one.compute_ms);
  EXPECT_LT(forecast("resnet50", run_on("h100-sxm", 256)).host_wait_ms, 0.1 * one.host_wait_ms);
  run.jobs = 2;
  EXPECT_NEAR(forecast("resnet50", run).samples_per_s / one.samples_per_s, 2, 1e-6);
  run.jobs = 64;
  EXPECT_LT(forecast("resnet50", run).samples_per_s / one.samples_per_s, 32);
  run.jobs = 1;
  run.stack = system::Stack::compiled;
  EXPECT_LT(forecast("resnet50", run).step_ms, one.step_ms / 2);
}

TEST(Networks, DecodeAtTheRateThatWeightsStream) {
  system::Run run = run_on("rtx-4090");
  run.stack = system::Stack::compiled;
  const NetworkPrediction full = forecast("llama_3_8b", run);
  EXPECT_GT(full.generation->decode_ms, 15e9 / 1008e6);
  EXPECT_LT(full.generation->decode_ms, 1.5 * 15e9 / 1008e6);
  EXPECT_FALSE(forecast("llama_3_70b", run).fits);
  run.weight_bits = 4;
  EXPECT_LT(forecast("llama_3_8b", run).generation->decode_ms, 0.55 * full.generation->decode_ms);
  EXPECT_LT(forecast("llama_3_8b", run).memory_gb, 0.45 * full.memory_gb);
}

TEST(Networks, SlowDownAndDrawLessUnderAPowerLimit) {
  system::Run run = run_on("h100-sxm", 16);
  const NetworkPrediction free = forecast("llama_3_8b", run);
  run.power_limit_w = 350;
  const NetworkPrediction held = forecast("llama_3_8b", run);
  EXPECT_GT(held.step_ms, 1.1 * free.step_ms);
  EXPECT_LE(held.power_w, 350.01);
}

TEST(Servers, LoseMoreOnSlowerLinksAndMoreGpus) {
  system::Run run = run_on("a100", 8);
  run.mode = Mode::train;
  const double alone = forecast("bert_large", run).samples_per_s;
  const auto efficiency = [&](const char* link, std::int64_t gpus) {
    run.gpus = gpus;
    run.topology = std::make_shared<const system::Topology>(link, *run.device);
    return forecast("bert_large", run).samples_per_s / alone / static_cast<double>(gpus);
  };
  EXPECT_LT(efficiency("nvswitch", 2), 1);
  EXPECT_LT(efficiency("nvswitch", 4096), efficiency("nvswitch", 8));
  EXPECT_LT(efficiency("pcie", 8), efficiency("nvswitch", 8));
  EXPECT_LT(efficiency("pcie-dual", 8), efficiency("pcie", 8));
  EXPECT_EQ(efficiency("pcie-dual", 4), efficiency("pcie", 4));
}

TEST(Servers, SplitWeightsByTensorAndPipeline) {
  system::Run run = run_on("h100-sxm", 16);
  const NetworkPrediction one = forecast("llama_3_70b", run);
  run.gpus = run.tensor = 4;
  const NetworkPrediction tensor = forecast("llama_3_70b", run);
  EXPECT_TRUE(tensor.fits && tensor.communication_ms > 0 && tensor.step_ms < one.step_ms / 2.5 &&
              tensor.step_ms > one.step_ms / 4);
  std::swap(run.tensor, run.pipeline);
  const NetworkPrediction pipeline = forecast("llama_3_70b", run);
  EXPECT_NEAR(pipeline.idle_ms / pipeline.step_ms, 3.0 / 19, 0.04);
  run.gpus = 6;
  EXPECT_TRUE(refuses([&] { forecast("llama_3_70b", run); }, "do not divide"));
}

TEST(Collectives, RecoverALatencyAndABandwidth) {
  std::vector<system::CollectiveTiming> timings;
  for (int doublings = 10; doublings < 30; doublings += 2)
    timings.push_back({std::exp2(doublings), 0.02 + std::exp2(doublings) / 50e6});
  const system::AllReduceCurve curve = system::fit_all_reduce(timings);
  EXPECT_NEAR(curve.latency_us, 20, 0.2);
  EXPECT_NEAR(curve.algorithm_gb_s, 50, 0.5);
  EXPECT_NEAR(curve.time_ms(3e6), 0.08, 1e-3);
}

TEST(Software, IsRecoveredFromTimingsThatItMade) {
  Predictor predictor(built_in_model());
  system::Software truth = system::built_in_software();
  truth.eager.dispatch_us *= 0.4;
  std::vector<system::Observation> observations;
  for (const std::int64_t batch : {1, 2, 4, 8, 64, 256}) {
    const system::NetworkPlan plan(predictor, find_built_in("resnet18").value(),
                                   run_on("a100", batch));
    observations.push_back(
        {system::Observation::Figure::step_ms, plan.predict(truth).step_ms, plan});
  }
  std::vector<const system::Observation*> all;
  all.reserve(observations.size());
  for (const system::Observation& one : observations) all.push_back(&one);
  EXPECT_NEAR(
      fit_software(all, system::built_in_software()).eager.dispatch_us / truth.eager.dispatch_us, 1,
      0.05);
}

}  // namespace gemmcast::test
