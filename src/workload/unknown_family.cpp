// New model types appear weekly, and most are a known family under another name.

#include <algorithm>
#include <array>

#include "config.hpp"

namespace gemmcast::workload {
namespace {

/// Parts of the names of whole numbers, lists and objects that change no layer's size.
// clang-format off
constexpr auto kHarmlessWords = std::to_array<std::string_view>({
    // Positions and masks.
    "rope", "rotary", "position", "sliding_window", "max_window_layers",
    // Scalars of the arithmetic.
    "eps", "dropout", "pdrop", "scal", "multiplier", "softcap", "_limit", "clip", "coef",
    "initializer", "logits", "dim_model_base",
    // Routing, drafting and loading.
    "n_group", "topk_group", "ep_size", "mtp", "nextn", "architectures", "auto_map", "pretraining",
    "quantization", "_plan", "chunk_size_feed",
    // Tokens and generation.
    "token_id", "_tokens", "label", "task_", "max_length", "num_beams", "num_return",
    // Towers, which are counted apart.
    "vision", "audio", "image", "video",
    // A sum of keys that are read, and a filter of a few taps.
    "qk_head_dim", "linear_conv_kernel_dim"});
// clang-format on

/// True for these means a second stack, or attention to one.
constexpr auto kStructuralSwitches = std::to_array<std::string_view>(
    {"is_encoder_decoder", "add_cross_attention", "use_mla", "use_cla", "prefix_lm"});

bool is_size(const JsonValue& value) {
  using enum JsonValue::Type;
  if (value.type == array || value.type == object) return !value.items.empty();
  return value.type == number && value.text.find_first_not_of("0123456789") == std::string::npos &&
         value.text != "0";
}

bool has_known_layers(const JsonValue& config) {
  constexpr auto kKinds =
      std::to_array<std::string_view>({"full_attention", "sliding_attention", "chunked_attention",
                                       "linear_attention", "indexed_attention"});
  return std::ranges::all_of(Config({&config}).list({"layer_types"}), [&](const JsonValue& kind) {
    return std::ranges::count(kKinds, kind.text) > 0;
  });
}

}  // namespace

std::optional<std::string> family_by_keys(const Config& config) {
  if (config.find({"hidden_size", "d_model"}) == nullptr ||
      config.find({"num_attention_heads", "n_heads"}) == nullptr)
    return std::nullopt;
  const bool is_rotary = config.find({"rope_theta", "rope_parameters", "rope_scaling"}) != nullptr;
  const bool has_rms_norms = config.find({"rms_norm_eps"}) != nullptr;
  if (!is_rotary && !has_rms_norms)
    return config.find({"type_vocab_size"}) != nullptr ? std::optional("bert") : std::nullopt;
  // Other activations come with a gate in some families and without one in others.
  const std::string activation = config.text({"hidden_act", "hidden_activation"});
  const bool is_gated = activation.empty() || activation == "silu" || activation == "swish" ||
                        (activation == "gelu_pytorch_tanh" && has_rms_norms);
  if (!is_gated) return std::nullopt;
  return config.find({"kv_lora_rank"}) != nullptr ? "deepseek_v3"
         : config.find({"num_local_experts", "n_routed_experts", "num_experts",
                        "moe_num_experts"}) != nullptr
             ? "mixtral"
             : "llama";
}

std::optional<std::string> key_of_another_structure(const JsonValue& config,
                                                    const Config::Asked& asked) {
  if (!has_known_layers(config)) return "layer_types";
  for (const JsonValue& item : config.items) {
    if (item.text == "true" && std::ranges::count(kStructuralSwitches, item.key) > 0)
      return item.key;
    const auto is_in_key = [&](std::string_view word) {
      return item.key.find(word) != item.key.npos;
    };
    if (is_size(item) && !asked.contains(item.key) &&
        std::ranges::none_of(kHarmlessWords, is_in_key))
      return item.key;
  }
  return std::nullopt;
}

}  // namespace gemmcast::workload
