// A GGUF file's header is read as the config.json that it was made from.

#include <fmt/format.h>

#include <algorithm>
#include <bit>
#include <cmath>
#include <filesystem>
#include <fstream>
#include <map>

#include "config.hpp"
#include "core/text.hpp"
#include "gemmcast/error.hpp"
#include "gguf.hpp"

namespace gemmcast::workload {
namespace {

/// By ggml's number for a format; 0 where it has none.
constexpr auto kTensorBits = std::to_array<double>(
    {32,     16,     4.5,    5,      0,     0,      5.5,    6,      8.5,    10,  2.625,
     3.4375, 4.5,    5.5,    6.5625, 9.125, 2.0625, 2.3125, 3.0625, 1.5625, 4.5, 3.4375,
     2.5625, 4.25,   8,      16,     32,    64,     64,     1.75,   16,     0,   0,
     0,      1.6875, 2.0625, 0,      0,     0,      4.25,   4.5,    1.125});

/// Parameters, and their bits together.
struct Stored {
  double parameters = 0, bits = 0;
};

GgufRole role_of_tensor(std::string_view name) {
  const auto has = [&](std::string_view part) { return name.find(part) != name.npos; };
  return name == "token_embd.weight"        ? GgufRole::embedding
         : name == "output.weight"          ? GgufRole::head
         : has("attn_k.") || has("attn_v.") ? GgufRole::key_value
         : has("attn_output")               ? GgufRole::attention_output
         : has("ffn_down")                  ? GgufRole::down
                                            : GgufRole::other;
}

class Header {
 public:
  explicit Header(const std::string& path) : m_file(path, std::ios::binary) {
    constexpr std::uint64_t kMostEntries = 1U << 20U;
    read<std::uint32_t>();
    if (const auto version = read<std::uint32_t>(); version != 2 && version != 3)
      throw InputError("only little-endian GGUF of versions 2 and 3 is read");
    const auto tensor_count = read<std::uint64_t>(), key_count = read<std::uint64_t>();
    if (tensor_count > kMostEntries || key_count > kMostEntries)
      throw InputError("its header is damaged");
    for (std::uint64_t at = 0; at < key_count; ++at) {
      const std::string key = read_text();
      values[key] = read_value(read<std::uint32_t>());
    }
    for (std::uint64_t at = 0; at < tensor_count; ++at) read_tensor();
  }

  /// As text. A list stands for its length.
  std::map<std::string, std::string, std::less<>> values;
  /// By their role, and whether they are experts.
  std::map<std::pair<GgufRole, bool>, Stored> matrices;

 private:
  template <typename Number>
  Number read() {
    std::array<char, sizeof(Number)> bytes{};
    if (!m_file.read(bytes.data(), bytes.size())) throw InputError("its header is cut short");
    return std::bit_cast<Number>(bytes);
  }

  std::string read_text() {
    const auto size = read<std::uint64_t>();
    if (size > 1U << 26U) throw InputError("its header is damaged");
    std::string text(size, '\0');
    if (!m_file.read(text.data(), std::ssize(text))) throw InputError("its header is cut short");
    return text;
  }

  std::string read_item(std::uint32_t type) {
    switch (type) {
      case 0:
      case 1:
      case 7: return std::to_string(read<std::uint8_t>());
      case 2:
      case 3: return std::to_string(read<std::uint16_t>());
      case 4:
      case 5: return std::to_string(read<std::uint32_t>());
      case 6: return fmt::format("{}", read<float>());
      case 8: return read_text();
      case 10:
      case 11: return std::to_string(read<std::uint64_t>());
      case 12: return fmt::format("{}", read<double>());
      default: throw InputError("its header has a value of an unknown type");
    }
  }

  std::string read_value(std::uint32_t type) {
    constexpr std::uint32_t kList = 9;
    if (type != kList) return read_item(type);
    const auto item_type = read<std::uint32_t>();
    const auto count = read<std::uint64_t>();
    for (std::uint64_t at = 0; at < count; ++at) read_item(item_type);
    return fmt::format("[{}]", count);
  }

  void read_tensor() {
    const std::string name = read_text();
    const auto dimensions = read<std::uint32_t>();
    if (dimensions > 4) throw InputError("its header is damaged");
    double parameters = 1;
    for (std::uint32_t at = 0; at < dimensions; ++at)
      parameters *= static_cast<double>(read<std::uint64_t>());
    const auto format = read<std::uint32_t>();
    read<std::uint64_t>();
    if (format >= kTensorBits.size() || kTensorBits.at(format) == 0)
      throw InputError(fmt::format("the tensor {} has the unknown format {}", quote(name), format));
    if (dimensions < 2 || !name.ends_with(".weight") || parameters == 0) return;
    Stored& stored = matrices[{role_of_tensor(name), name.find("_exps") != name.npos}];
    stored.parameters += parameters;
    stored.bits += parameters * kTensorBits.at(format);
  }

  std::ifstream m_file;
};

JsonValue config_of(const Header& header) {
  const std::map<std::string_view, std::string_view> families{
      {"qwen2moe", "qwen2_moe"},    {"qwen3moe", "qwen3_moe"}, {"gpt-oss", "gpt_oss"},
      {"deepseek2", "deepseek_v3"}, {"glm4moe", "glm4_moe"},   {"gptneox", "gpt_neox"},
      {"command-r", "cohere"},      {"phi2", "phi"},           {"mistral3", "mistral"}};
  constexpr auto kKeys = std::to_array<std::pair<std::string_view, std::string_view>>(
      {{"block_count", "num_hidden_layers"},
       {"embedding_length", "hidden_size"},
       {"feed_forward_length", "intermediate_size"},
       {"context_length", "max_position_embeddings"},
       {"attention.head_count", "num_attention_heads"},
       {"attention.head_count_kv", "num_key_value_heads"},
       {"attention.key_length", "head_dim"},
       {"attention.sliding_window", "sliding_window"},
       {"attention.q_lora_rank", "q_lora_rank"},
       {"attention.kv_lora_rank", "kv_lora_rank"},
       {"expert_count", "num_experts"},
       {"expert_used_count", "num_experts_per_tok"},
       {"expert_feed_forward_length", "moe_intermediate_size"},
       {"expert_shared_feed_forward_length", "shared_expert_intermediate_size"},
       {"expert_shared_count", "n_shared_experts"},
       {"leading_dense_block_count", "first_k_dense_replace"},
       {"vocab_size", "vocab_size"}});
  const auto value_of = [&](const std::string& key) {
    return header.values.contains(key) ? header.values.at(key) : "";
  };
  const std::string architecture = value_of("general.architecture");
  if (architecture.empty())
    throw InputError("it names no architecture: of a split model, give the first file");
  JsonValue config{JsonValue::Type::object};
  const auto set = [&](std::string_view key, std::string text, JsonValue::Type type) {
    config.items.push_back({type, std::move(text), std::string(key)});
  };
  using enum JsonValue::Type;
  const bool has_experts = parse_number(value_of(architecture + ".expert_count")) > 0.0;
  set("model_type",
      std::string(families.contains(architecture)          ? families.at(architecture)
                  : architecture == "llama" && has_experts ? "mixtral"
                                                           : std::string_view(architecture)),
      string);
  if (const std::string tokens = value_of("tokenizer.ggml.tokens"); tokens.starts_with('['))
    set("vocab_size", tokens.substr(1, tokens.size() - 2), number);
  // A file leaves these out where they equal the heads.
  if (const std::string heads = value_of(architecture + ".attention.head_count");
      parse_number(heads))
    set("num_key_value_heads", heads, number);
  for (const auto& [own, key] : kKeys) {
    const std::string text = value_of(fmt::format("{}.{}", architecture, own));
    if (text.starts_with('['))
      throw InputError(fmt::format("its {} differs from layer to layer", own));
    if (parse_number(text) > 0.0) set(key, text, number);
  }
  // Where it is split, the head may lie in another file.
  if (!(parse_number(value_of("split.count")) > 1.0))
    set("tie_word_embeddings", header.matrices.contains({GgufRole::head, false}) ? "false" : "true",
        boolean);
  return config;
}

Workload workload_of(const Header& header) {
  Workload workload = from_hugging_face(config_of(header));
  Stored all;
  for (const auto& [kind, stored] : header.matrices)
    all = {all.parameters + stored.parameters, all.bits + stored.bits};
  const auto number_of = [&](const char* key) {
    return header.values.contains(key) ? parse_number(header.values.at(key)).value_or(0) : 0;
  };
  const std::string_view type = gguf_type_of(
      static_cast<std::uint64_t>(std::clamp(number_of("general.file_type"), 0.0, 1e9)));
  if (number_of("split.count") > 1) {
    // Only some tensors are in this file, so the others go by its type.
    if (parse_gguf_type(type)) return with_gguf_type(std::move(workload), type);
    if (all.parameters == 0)
      throw InputError("it is one of several files, and its type is not known");
  } else if (std::abs(workload.parameters() / all.parameters - 1) > 0.03) {
    throw InputError(fmt::format("its tensors have {:.3g} parameters, and its sizes give {:.3g}",
                                 all.parameters, workload.parameters()));
  }
  for (Operation& operation : workload.operations) {
    const GgufRole role = gguf_role_of(operation, workload);
    auto own = header.matrices.find({role, operation.part == Part::experts});
    if (own == header.matrices.end() && role == GgufRole::head)
      own = header.matrices.find({GgufRole::embedding, false});
    const Stored& stored = own == header.matrices.end() ? all : own->second;
    store_in_bits(operation, stored.bits / stored.parameters);
  }
  workload.checkpoint.gguf_type = type;
  return workload;
}

}  // namespace

bool is_gguf_file(const std::string& path) {
  std::array<char, 4> mark{};
  return std::filesystem::is_regular_file(path) &&
         std::ifstream(path, std::ios::binary).read(mark.data(), mark.size()) &&
         std::string_view(mark.data(), mark.size()) == "GGUF";
}

Workload read_gguf(const std::string& path) {
  try {
    return workload_of(Header(path));
  } catch (const InputError& error) {
    throw InputError(fmt::format(
        "{}: {}. Its config.json may do instead, with its type as --weights", path, error.what()));
  }
}

}  // namespace gemmcast::workload
