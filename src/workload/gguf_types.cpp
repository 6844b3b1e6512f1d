// Which bits `llama-quantize` gives each matrix, from its source at build 9222.

#include <algorithm>
#include <cmath>

#include "core/text.hpp"
#include "gguf.hpp"

namespace gemmcast::workload {
namespace {

// ggml's formats, in bits for each weight.
constexpr double kQ2K = 2.625, kQ3K = 3.4375, kQ4K = 4.5, kQ5K = 5.5, kQ6K = 6.5625, kQ8 = 8.5;

/// So many of the layers have more bits than the type's own.
struct Raised {
  double bits = 0, share = 1;
};

struct GgufType {
  std::string_view name;
  std::uint64_t file_type;
  double bits;
  /// Its blocks are of 256 weights, and not of 32.
  bool has_long_blocks = true;
  Raised value{}, down{}, attention_output{};
  double head_bits = kQ6K;
};

// clang-format off
constexpr auto kGgufTypes = std::to_array<GgufType>({
  {"q4_0", 2, 4.5, false}, {"q4_1", 3, 5, false}, {"q5_0", 8, 5.5, false}, {"q5_1", 9, 6, false},
  {"q8_0", 7, kQ8, false, {}, {}, {}, kQ8},
  {"q2_k", 10, kQ2K, true, {kQ4K}, {kQ3K}, {kQ3K}},
  {"q2_k_s", 21, kQ2K, true, {kQ4K}, {kQ4K, 0.125}},
  {"q3_k_s", 11, kQ3K},
  {"q3_k_m", 12, kQ3K, true, {kQ4K}, {kQ4K + 0.0625}, {kQ4K}},
  {"q3_k_l", 13, kQ3K, true, {kQ5K}, {kQ5K}, {kQ5K}},
  {"q4_k_s", 14, kQ4K, true, {kQ5K, 0.125}, {kQ5K, 0.125}},
  {"q4_k_m", 15, kQ4K, true, {kQ6K, 0.5}, {kQ6K, 0.5}},
  {"q5_k_s", 16, kQ5K},
  {"q5_k_m", 17, kQ5K, true, {kQ6K, 0.5}, {kQ6K, 0.5}},
  {"q6_k", 18, kQ6K},
  {"iq4_nl", 25, 4.5, false, {kQ5K}},
  {"iq4_xs", 30, 4.25, true, {kQ5K}},
  {"iq3_s", 26, kQ3K, true, {kQ4K}},
  {"iq3_m", 27, kQ3K, true, {kQ4K}, {kQ4K, 0.125}, {kQ4K}},
  {"iq3_xxs", 23, 3.0625, true, {kQ4K}, {}, {kQ3K}, kQ5K},
  {"iq2_xxs", 19, 2.0625, true, {kQ4K}, {kQ2K, 0.125}, {}, kQ5K},
  {"iq2_xs", 20, 2.3125, true, {kQ4K}, {kQ2K, 0.125}, {}, kQ5K},
  {"iq2_m", 29, 2.5625, true, {kQ4K}, {kQ3K, 0.125}, {kQ3K}, kQ5K}});
// clang-format on

/// A row that long blocks do not divide takes the next format with short ones.
double with_short_blocks(double bits) {
  return bits < kQ4K ? 4.5 : bits < kQ5K ? 5.5 : bits < kQ6K ? 6 : kQ8;
}

double bits_of(const GgufType& type, GgufRole role, std::int64_t row) {
  const auto fitted = [&](double bits) {
    const bool is_long = type.has_long_blocks || bits != type.bits;
    return is_long && row % 256 != 0 ? with_short_blocks(bits) : bits;
  };
  const auto mean_of = [&](const Raised& raised) {
    return raised.bits > 0 ? std::lerp(fitted(type.bits), fitted(raised.bits), raised.share)
                           : fitted(type.bits);
  };
  switch (role) {
    case GgufRole::head: return fitted(type.head_bits);
    case GgufRole::key_value: return (mean_of({}) + mean_of(type.value)) / 2;
    case GgufRole::attention_output: return mean_of(type.attention_output);
    case GgufRole::down: return mean_of(type.down);
    default: return mean_of({});
  }
}

}  // namespace

GgufRole gguf_role_of(const Operation& operation, const Workload& workload) {
  if (operation.part == Part::embedding) {
    const bool has_head = std::ranges::any_of(workload.operations, [](const Operation& one) {
      return one.part == Part::head && one.parameters > 0;
    });
    return has_head ? GgufRole::embedding : GgufRole::head;
  }
  if (operation.part == Part::head) return GgufRole::head;
  if (operation.shard == Shard::input)
    return operation.part == Part::attention ? GgufRole::attention_output : GgufRole::down;
  return operation.name == "key or value" ? GgufRole::key_value : GgufRole::other;
}

void store_in_bits(Operation& operation, double bits) {
  // A router stays wide, as norms do.
  if ((!std::holds_alternative<MatMul>(operation.form) && operation.part != Part::embedding) ||
      operation.name == "router")
    return;
  const bool is_wide = bits >= 16;
  operation.weights =
      is_wide ? std::nullopt : std::optional(bits < 7 ? Weights::int4 : Weights::int8);
  operation.stored_bits = bits == 16 ? std::nullopt : std::optional(bits);
}

std::optional<std::string> parse_gguf_type(std::string_view text) {
  std::string name = to_lower(trim(text));
  if (name == "q3_k" || name == "q4_k" || name == "q5_k") name += "_m";
  if (std::ranges::count(kGgufTypes, name, &GgufType::name) == 0) return std::nullopt;
  return name;
}

std::string_view gguf_type_of(std::uint64_t file_type) {
  const auto* type = std::ranges::find(kGgufTypes, file_type, &GgufType::file_type);
  return type != kGgufTypes.end() ? type->name
         : file_type == 1         ? "fp16"
         : file_type == 32        ? "bf16"
                                  : "gguf";
}

Workload with_gguf_type(Workload workload, std::string_view name) {
  if (workload.checkpoint.gguf_type == name) return workload;
  const GgufType& type = *std::ranges::find(kGgufTypes, name, &GgufType::name);
  for (Operation& operation : workload.operations) {
    const auto* layer = std::get_if<MatMul>(&operation.form);
    const auto* lookup = std::get_if<Pass>(&operation.form);
    const std::int64_t row = layer != nullptr ? layer->k : lookup != nullptr ? lookup->writes : 0;
    store_in_bits(operation, bits_of(type, gguf_role_of(operation, workload), row));
  }
  workload.checkpoint.gguf_type = name;
  workload.checkpoint.kv_dtype.reset();
  return workload;
}

}  // namespace gemmcast::workload
