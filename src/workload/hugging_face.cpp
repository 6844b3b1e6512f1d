// A config.json leaves out what equals its family's default, and data/families.json has those.

#include <fmt/format.h>

#include <algorithm>

#include "config.hpp"
#include "gemmcast/core/error.hpp"
#include "gemmcast/core/text.hpp"

namespace gemmcast::embedded {
std::string_view families_json();
}

namespace gemmcast::workload {
namespace {

std::string type_of(const JsonValue& config) {
  if (const JsonValue* type = config.find("model_type")) {
    const std::string name = to_lower(type->text);
    return name.ends_with("_text") ? name.substr(0, name.size() - 5) : name;
  }
  const JsonValue* classes = config.find("architectures");
  if (classes == nullptr || classes->items.empty()) return "";
  const std::string name = to_lower(classes->items.front().text);
  return name.substr(0, std::min({name.find("for"), name.find("lmhead"), name.find("model")}));
}

/// Its own defaults, then those of the family that it is like.
std::vector<const JsonValue*> defaults_of(const std::string& type, const JsonValue& json) {
  static const JsonValue families = parse_json(std::string(embedded::families_json()));
  if (const JsonValue* family = families.find(type)) {
    const JsonValue* like = family->find("x_like");
    return {family, like == nullptr ? family : families.find(like->text)};
  }
  std::vector<std::string_view> known;
  for (const JsonValue& family : families.items) known.push_back(family.key);
  const std::string architecture = Config({&json}).item({"architectures"}, 0);
  throw InputError(fmt::format(
      "the architecture {}{} is not known: describe it in a workload file. These are: {}",
      quote(type), architecture.empty() ? "" : " (" + quote(architecture) + ")",
      fmt::join(known, " ")));
}

Transformer read_transformer(const Config& config, std::vector<std::string>& approximations) {
  const std::int64_t hidden = config.size({"hidden_size", "n_embd", "n_embed", "dim"});
  if (config.size({"word_embed_proj_dim"}, hidden) != hidden)
    throw InputError("OPT with projected embeddings (word_embed_proj_dim) is not known");
  Transformer model{
      .blocks = read_blocks(config, hidden, approximations),
      .hidden = hidden,
      .vocabulary = config.size({"vocab_size"}),
      .is_encoder = config.flag("x_encoder"),
      .is_gated = config.flag("x_gated", true),
      .ties_embeddings = config.flag("tie_word_embeddings"),
      .has_biases = config.flag("x_biases"),
      .has_qkv_biases = config.flag("attention_bias"),
      .joins_qkv = config.flag("x_joins_qkv"),
      .has_dropout =
          config.flag("x_dropout") &&
          parse_number(config.text({"resid_pdrop", "hidden_dropout_prob", "dropout"})) != 0.0,
      .spells_out_gelu = config.text({"activation_function"}) == "gelu_new",
      .norms_per_layer = config.size({"x_norms"}, 2, 8)};
  if (config.flag("x_learnt_positions")) {
    const std::int64_t longest =
        config.size({"max_position_embeddings", "n_positions"}, 512, 1 << 30);
    model.positions = longest + config.size({"type_vocab_size"}, 0);
    model.sequence = std::clamp<std::int64_t>(longest, 1, model.is_encoder ? 512 : 2048);
  }
  return model;
}

}  // namespace

Workload from_hugging_face(const JsonValue& json) {
  const JsonValue* nested = Config({&json}).find({"text_config", "llm_config"});
  const JsonValue& text = nested != nullptr ? *nested : json;
  const std::string type =
      type_of(text.find("model_type") != nullptr || type_of(json).empty() ? text : json);
  std::vector<const JsonValue*> sources = defaults_of(type, json);
  sources.insert(sources.begin(), {&text, &json});
  const Config config(sources);
  std::vector<std::string> approximations;
  const Transformer model = read_transformer(config, approximations);
  const auto labels = config.list({"id2label"});
  Workload workload = !model.is_encoder || config.find({"patch_size"}) == nullptr
                          ? build_transformer(model)
                          : vision_transformer(model, config.count({"image_size"}),
                                               config.size({"patch_size"}, {}, 256),
                                               labels.empty() ? 1000 : std::ssize(labels));
  workload.approximations = std::move(approximations);
  read_quantisation(config, workload);
  for (const char* tower : {"vision_config", "audio_config"}) {
    if (json.find(tower) != nullptr)
      workload.add({std::string("the tower of ") + tower, Uncosted{tower}});
  }
  workload.name = type;
  return workload;
}

}  // namespace gemmcast::workload
