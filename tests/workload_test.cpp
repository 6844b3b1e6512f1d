#include "support.hpp"

namespace gemmcast::test {
namespace {

using workload::find_built_in;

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

}  // namespace gemmcast::test
