// Which weights a checkpoint stores in fewer than 16 bits.

#include <algorithm>
#include <utility>

#include "config.hpp"
#include "core/text.hpp"
#include "gguf.hpp"

namespace gemmcast::workload {
namespace {

bool is_four_bit_float(std::optional<Weights> format) {
  return format == Weights::fp4 || format == Weights::mxfp4;
}

bool has_expert_layers(const Workload& workload) {
  return std::ranges::count(workload.operations, Part::experts, &Operation::part) > 0;
}

/// Embeddings, routers and the head are left at 16 bits.
void store(Workload& workload, std::initializer_list<Part> parts, std::optional<Weights> format) {
  for (Operation& operation : workload.operations) {
    if (std::holds_alternative<MatMul>(operation.form) &&
        std::ranges::count(parts, operation.part) > 0)
      operation.weights = format;
  }
}

void store_all(Workload& workload, std::optional<Weights> format) {
  store(workload, {Part::attention, Part::feed_forward, Part::shared_expert, Part::experts},
        format);
}

std::optional<Weights> format_of_group(const Config& weights) {
  const std::string bits = weights.text({"num_bits"});
  if (bits != "4" && bits != "8") return std::nullopt;
  if (weights.text({"type"}) == "int") return bits == "4" ? Weights::int4 : Weights::int8;
  if (bits == "4") return weights.text({"group_size"}) == "32" ? Weights::mxfp4 : Weights::fp4;
  return weights.text({"strategy"}) == "block" ? Weights::fp8_block : Weights::fp8;
}

std::optional<Weights> format_of_method(const Config& scheme) {
  // Quark names the weights' type alone, and MLX a mode.
  const Config quark = scheme.nested("global_quant_config").nested("weight");
  const std::string method = to_lower(scheme.text({"quant_method", "mode"}) + " " +
                                      scheme.text({"quant_algo"}) + " " + quark.text({"dtype"}));
  const auto has = [&](std::string_view word) { return method.find(word) != std::string::npos; };
  if (has("mxfp4") || (has("fp4") && quark.text({"group_size"}) == "32")) return Weights::mxfp4;
  if (has("fp4")) return Weights::fp4;
  if (has("fp8"))
    return scheme.find({"weight_block_size"}) != nullptr ? Weights::fp8_block : Weights::fp8;
  if (scheme.text({"bits", "w_bit"}) == "8" || scheme.flag("load_in_8bit") || has("int8"))
    return Weights::int8;
  if (scheme.text({"bits", "w_bit"}) == "4" || scheme.flag("load_in_4bit") || has("awq") ||
      has("int4"))
    return Weights::int4;
  return std::nullopt;
}

/// By the patterns of modules that the scheme passes over, in any layer.
void leave_wide(const Config& scheme, Workload& workload) {
  for (const JsonValue& item : scheme.list(
           {"modules_to_not_convert", "ignore", "exclude_modules", "ignored_layers", "exclude"})) {
    const std::string name = item.text.substr(0, item.text.find_last_not_of(".*") + 1);
    // One that numbers its layer may be the only one.
    const bool is_general =
        item.text.find('*') != std::string::npos || name.find("layers.") == std::string::npos;
    if (!is_general || name.find("vis") != std::string::npos || name.starts_with("mtp")) continue;
    if (name.ends_with("attn")) store(workload, {Part::attention}, {});
    if (name.ends_with("shared_expert") || name.ends_with("shared_experts"))
      store(workload, {Part::shared_expert}, {});
    if (has_expert_layers(workload) &&
        (name.ends_with("mlp") || name.find("mlp\\.(") != std::string::npos))
      store(workload, {Part::feed_forward, Part::shared_expert}, {});
  }
}

bool declares_fp8_cache(const Config& scheme) {
  const Config cache = scheme.nested("kv_cache_scheme");
  return (cache.text({"num_bits"}) == "8" && cache.text({"type"}) == "float") ||
         to_lower(scheme.text({"kv_cache_scheme"})) == "fp8" ||
         to_lower(scheme.text({"kv_cache_quant_algo"})) == "fp8" ||
         std::ranges::any_of(scheme.list({"kv_cache_quant_config"}), [](const JsonValue& layer) {
           return Config({&layer}).nested("output_tensors").text({"dtype"}).starts_with("fp8");
         });
}

}  // namespace

void read_quantisation(const Config& config, Workload& workload) {
  const JsonValue* stated =
      config.find({"quantization_config", "compression_config", "quantization"});
  if (stated == nullptr) return;
  const Config scheme({stated});
  workload.checkpoint.is_quantised = true;
  if (declares_fp8_cache(scheme)) workload.checkpoint.kv_dtype = Dtype::fp8;
  std::vector<Weights> formats;
  for (const JsonValue& group : scheme.list({"config_groups"})) {
    if (const auto format = format_of_group(Config({&group}).nested("weights")))
      formats.push_back(*format);
  }
  const std::optional<Weights> named = format_of_method(scheme);
  if (!named && formats.empty()) {
    workload.approximations.push_back(
        "its " + stated->key + " names no known format, so the weights are taken at 16 bits");
    return;
  }
  std::ranges::sort(formats, {},
                    [](Weights format) { return Gemm{.weights = format}.weight_bytes(); });
  // Where formats are mixed, the narrowest goes to the bulk of the weights.
  store_all(workload, named ? *named : formats.back());
  if (!named) store(workload, {Part::feed_forward, Part::experts}, formats.front());
  if (!named && formats.front() != formats.back())
    workload.approximations.emplace_back(
        "of its mixed formats, feed-forward layers and experts are taken to have the narrowest");
  // A second pass narrowed the experts, and its list is of what it left in the first format.
  const bool has_second_pass = scheme.find({"moe_quant_algo"}) != nullptr;
  if (!has_second_pass) leave_wide(scheme, workload);
  if (has_second_pass || config.text({"expert_dtype"}) == "fp4")
    store(workload, {Part::experts}, has_second_pass ? Weights::fp4 : Weights::mxfp4);
}

Workload with_weights(Workload workload, Weights format) {
  if (!std::exchange(workload.checkpoint.gguf_type, "").empty()) {
    for (Operation& operation : workload.operations) store_in_bits(operation, 16);
  }
  const bool is_already = std::ranges::any_of(workload.operations, [&](const Operation& operation) {
    return operation.weights == format ||
           (is_four_bit_float(format) && is_four_bit_float(operation.weights));
  });
  if (is_already) return workload;
  const bool is_wide = format == Weights::bf16 || format == Weights::fp16;
  Checkpoint& checkpoint = workload.checkpoint;
  checkpoint.is_quantised |= std::ranges::any_of(
      workload.operations, [](const Operation& one) { return one.weights > Weights::fp16; });
  if (!is_wide || checkpoint.is_quantised) checkpoint.converted_to = format;
  store_all(workload, is_wide ? std::nullopt : std::optional(format));
  // In a mixture of experts, four-bit floats are kept for the experts.
  if (is_four_bit_float(format) && has_expert_layers(workload))
    store(workload, {Part::attention, Part::shared_expert}, {});
  // Only a transformer says which of its layers are which.
  if (workload.layers == 0)
    store(workload, {Part::other}, is_wide ? std::nullopt : std::optional(format));
  return workload;
}

}  // namespace gemmcast::workload
