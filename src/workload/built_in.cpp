#include <algorithm>
#include <functional>

#include "core/text.hpp"
#include "gemmcast/error.hpp"
#include "image_networks.hpp"
#include "transformer.hpp"

namespace gemmcast::workload {
namespace {

struct BuiltIn {
  /// Then its other names, after spaces.
  std::string_view names;
  /// 0 for a network that takes no image.
  std::int64_t usual_image_size;
  std::function<Workload(std::int64_t)> build;
};

BuiltIn bert(std::string_view names, std::int64_t layers, std::int64_t hidden) {
  return {names, 0, [=](std::int64_t) {
            return build_transformer({.blocks = like_blocks(layers, hidden / 64, 4 * hidden),
                                      .hidden = hidden,
                                      .vocabulary = 30522,
                                      .positions = 514,
                                      .is_encoder = true,
                                      .has_biases = true,
                                      .has_dropout = true});
          }};
}

BuiltIn gpt2(std::string_view names, std::int64_t layers, std::int64_t hidden, std::int64_t heads,
             std::int64_t positions = 1024) {
  return {names, 0, [=](std::int64_t) {
            return build_transformer({.blocks = like_blocks(layers, heads, 4 * hidden),
                                      .hidden = hidden,
                                      .vocabulary = 50257,
                                      .positions = positions,
                                      .sequence = positions,
                                      .ties_embeddings = true,
                                      .has_biases = true,
                                      .joins_qkv = true,
                                      .has_dropout = true,
                                      .spells_out_gelu = true,
                                      .max_length = positions});
          }};
}

BuiltIn opt(std::string_view names, std::int64_t layers, std::int64_t hidden, std::int64_t heads) {
  return {names, 0, [=](std::int64_t) {
            return build_transformer({.blocks = like_blocks(layers, heads, 4 * hidden),
                                      .hidden = hidden,
                                      .vocabulary = 50272,
                                      .positions = 2050,
                                      .sequence = 2048,
                                      .ties_embeddings = true,
                                      .has_biases = true,
                                      .has_dropout = true,
                                      .max_length = 2048});
          }};
}

BuiltIn llama(std::string_view names, std::int64_t layers, std::int64_t hidden,
              std::int64_t feed_forward, std::int64_t max_length = 131072,
              std::int64_t kv_heads = 8, std::int64_t vocabulary = 128256) {
  return {names, 0, [=](std::int64_t) {
            return build_transformer(
                {.blocks = like_blocks(layers, hidden / 128, feed_forward, kv_heads),
                 .hidden = hidden,
                 .vocabulary = vocabulary,
                 .is_gated = true,
                 .max_length = max_length});
          }};
}

const std::vector<BuiltIn>& built_ins() {
  static const std::vector<BuiltIn> all{
      {"resnet18", 224, std::bind_front(resnet, 18)},
      {"resnet34", 224, std::bind_front(resnet, 34)},
      {"resnet50", 224, std::bind_front(resnet, 50)},
      {"resnet101", 224, std::bind_front(resnet, 101)},
      {"resnet152", 224, std::bind_front(resnet, 152)},
      {"vgg16", 224, vgg16},
      {"alexnet", 224, alexnet},
      {"inception_v3", 299, inception_v3},
      {"mobilenet_v2", 224, mobilenet_v2},
      {"efficientnet_v2_l", 384, efficientnet_v2_l},
      {"vit_base_patch16_224 vit_b_16 vit_base", 224,
       [](std::int64_t size) {
         return vision_transformer({.blocks = like_blocks(12, 12, 3072),
                                    .hidden = 768,
                                    .is_encoder = true,
                                    .has_biases = true,
                                    .joins_qkv = true},
                                   size, 16, 1000);
       }},
      bert("bert_base bert", 12, 768),
      bert("bert_large", 24, 1024),
      gpt2("gpt2", 12, 768, 12),
      gpt2("gpt2_medium", 24, 1024, 16),
      gpt2("gpt2_large", 36, 1280, 20),
      gpt2("gpt2_xl", 48, 1600, 25),
      gpt2("gpt2_neusight_gpt3_xl", 24, 3072, 24, 2048),
      gpt2("gpt2_neusight_gpt3_2.7b", 32, 2560, 32, 2048),
      opt("opt_125m", 12, 768, 12),
      opt("opt_1.3b", 24, 2048, 32),
      opt("opt_6.7b", 32, 4096, 32),
      opt("opt_13b", 40, 5120, 40),
      llama("llama_2_7b", 32, 4096, 11008, 4096, 32, 32000),
      llama("llama_2_70b", 80, 8192, 28672, 4096, 8, 32000),
      llama("llama_3_8b", 32, 4096, 14336, 8192),
      llama("llama_3_70b", 80, 8192, 28672, 8192),
      llama("llama_3.1_8b llama_8b", 32, 4096, 14336),
      llama("llama_3.1_70b llama_70b", 80, 8192, 28672),
      llama("llama_3.3_70b", 80, 8192, 28672),
      llama("llama_3.1_405b llama_405b", 126, 16384, 53248),
      {"hpl linpack", 0, [](std::int64_t) { return Workload{.linpack_order = 0}; }}};
  return all;
}

/// A point is kept, as opt-1.3b is not opt-13b.
std::string name_key(std::string_view name) {
  std::string key = to_lower(name);
  std::erase_if(key, [](char letter) {
    return letter == '_' || letter == '-' || letter == ' ' || letter == '/';
  });
  return key;
}

}  // namespace

std::vector<std::string> built_in_names() {
  std::vector<std::string> names;
  for (const BuiltIn& network : built_ins()) names.emplace_back(split(network.names, ' ').front());
  return names;
}

std::optional<Workload> find_built_in(std::string_view name,
                                      std::optional<std::int64_t> image_size) {
  constexpr std::int64_t kLargestImage = 16384;
  const std::string key = name_key(name);
  for (const BuiltIn& network : built_ins()) {
    const std::vector<std::string_view> names = split(network.names, ' ');
    if (std::ranges::none_of(names, [&](std::string_view known) { return name_key(known) == key; }))
      continue;
    if (image_size && network.usual_image_size == 0)
      throw InputError(std::string(names.front()) + " takes no image, so it has no image size");
    if (image_size > kLargestImage) throw InputError("an image may be up to 16384 pixels wide");
    Workload workload = network.build(image_size.value_or(network.usual_image_size));
    workload.name = names.front();
    return workload;
  }
  return std::nullopt;
}

}  // namespace gemmcast::workload
