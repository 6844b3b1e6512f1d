#include <algorithm>
#include <charconv>
#include <span>

#include "core/text.hpp"
#include "cutlass_collective.hpp"

namespace gemmcast::tune {
namespace {

constexpr auto kElements = std::to_array<Element>({{"f64", "double", 64},
                                                   {"f32", "float", 32},
                                                   {"tf32", "cutlass::tfloat32_t", 32},
                                                   {"s32", "int32_t", 32},
                                                   {"f16", "cutlass::half_t", 16},
                                                   {"bf16", "cutlass::bfloat16_t", 16},
                                                   {"e4m3", "cutlass::float_e4m3_t", 8},
                                                   {"e5m2", "cutlass::float_e5m2_t", 8},
                                                   {"s8", "int8_t", 8},
                                                   {"u8", "uint8_t", 8},
                                                   {"ue4m3", "cutlass::float_ue4m3_t", 8},
                                                   {"ue8m0", "cutlass::float_ue8m0_t", 8},
                                                   {"e2m1", "cutlass::float_e2m1_t", 4},
                                                   {"void", "void", 0}});

// clang-format off
constexpr auto kSchedules = std::to_array<CollectiveSchedule>({
    {90, Scaling::none, "", "collective::KernelScheduleAuto"},
    {90, Scaling::none, "cpasync_warpspecialized", "KernelCpAsyncWarpSpecialized"},
    {90, Scaling::none, "cpasync_warpspecialized_pingpong", "KernelCpAsyncWarpSpecializedPingpong"},
    {90, Scaling::none, "cpasync_warpspecialized_cooperative", "KernelCpAsyncWarpSpecializedCooperative"},
    {90, Scaling::none, "warpspecialized", "KernelTmaWarpSpecialized"},
    {90, Scaling::none, "warpspecialized_pingpong", "KernelTmaWarpSpecializedPingpong"},
    {90, Scaling::none, "warpspecialized_cooperative", "KernelTmaWarpSpecializedCooperative"},
    {90, Scaling::none, "warpspecialized_fp8_fastaccum", "KernelTmaWarpSpecializedFP8FastAccum"},
    {90, Scaling::none, "warpspecialized_pingpong_fp8_fastaccum", "KernelTmaWarpSpecializedPingpongFP8FastAccum"},
    {90, Scaling::none, "warpspecialized_cooperative_fp8_fastaccum", "KernelTmaWarpSpecializedCooperativeFP8FastAccum"},
    {90, Scaling::blockwise, "warpspecialized_pingpong", "KernelTmaWarpSpecializedPingpongFP8Blockwise"},
    {90, Scaling::blockwise, "warpspecialized_cooperative", "KernelTmaWarpSpecializedCooperativeFP8Blockwise"},
    {100, Scaling::none, "1sm", "KernelTmaWarpSpecialized1SmSm100"},
    {100, Scaling::none, "2sm", "KernelTmaWarpSpecialized2SmSm100"},
    {100, Scaling::blockwise, "1sm", "KernelTmaWarpSpecializedBlockwise1SmSm100"},
    {100, Scaling::blockwise, "2sm", "KernelTmaWarpSpecializedBlockwise2SmSm100"},
    {100, Scaling::tensor, "q_1sm", "KernelTmaWarpSpecialized1SmMxf8f6f4Sm100"},
    {100, Scaling::tensor, "q_2sm", "KernelTmaWarpSpecialized2SmMxf8f6f4Sm100"},
    {100, Scaling::tensor, "o_vs16_1sm", "KernelTmaWarpSpecialized1SmNvf4Sm100"},
    {100, Scaling::tensor, "o_vs16_2sm", "KernelTmaWarpSpecialized2SmNvf4Sm100"},
    {100, Scaling::tensor, "o_vs32_1sm", "KernelTmaWarpSpecialized1SmMxf4Sm100"},
    {100, Scaling::tensor, "o_vs32_2sm", "KernelTmaWarpSpecialized2SmMxf4Sm100"},
    {120, Scaling::none, "warpspecialized_cooperative", "KernelTmaWarpSpecializedCooperative"},
    {120, Scaling::none, "warpspecialized_pingpong", "KernelTmaWarpSpecializedPingpong"},
    {120, Scaling::blockwise, "cooperative_q", "KernelTmaWarpSpecializedBlockwiseCooperativeSm120"},
    {120, Scaling::blockwise, "pingpong_q", "KernelTmaWarpSpecializedBlockwisePingpongSm120"},
    {120, Scaling::tensor, "cooperative_q", "KernelTmaWarpSpecializedMxf8f6f4Sm120"},
    {120, Scaling::tensor, "pingpong_q", "KernelTmaWarpSpecializedPingpongMxf8f6f4Sm120"},
    {120, Scaling::tensor, "cooperative_o_vs16", "KernelTmaWarpSpecializedNvf4Sm120"},
    {120, Scaling::tensor, "pingpong_o_vs16", "KernelTmaWarpSpecializedPingpongNvf4Sm120"},
    {120, Scaling::tensor, "cooperative_o_vs32", "KernelTmaWarpSpecializedMxf4Sm120"},
    {120, Scaling::tensor, "pingpong_o_vs32", "KernelTmaWarpSpecializedPingpongMxf4Sm120"},
});
// clang-format on

/// Reads numbers with an `x` between them, such as `128x256x64`.
bool read_sizes(std::string_view word, std::span<int> sizes) {
  const auto parts = split(word, 'x');
  for (std::size_t at = 0; at < parts.size() && parts.size() == sizes.size(); ++at) {
    const char* end = parts[at].data() + parts[at].size();
    const auto [stop, error] = std::from_chars(parts[at].data(), end, sizes[at]);
    if (error != std::errc{} || stop != end || sizes[at] < 0 || sizes[at] > 4096) return false;
  }
  return parts.size() == sizes.size();
}

bool drop_prefix(std::string_view& text, std::string_view prefix) {
  const bool has_it = text.starts_with(prefix);
  if (has_it) text.remove_prefix(prefix.size());
  return has_it;
}

bool drop_suffix(std::string_view& text, std::string_view suffix) {
  const bool has_it = text.ends_with(suffix);
  if (has_it) text.remove_suffix(suffix.size());
  return has_it;
}

/// `e4m3`, `ue8m0xe2m1` with the scale's type, or `1x128f32xe4m3` with its block too.
std::optional<Scaling> read_operand(std::string_view word, Collective::Operand& operand) {
  const std::size_t last_x = word.rfind('x');
  operand.element = find_element(word.substr(last_x + 1));
  if (operand.element == nullptr || operand.element->bits == 0) return std::nullopt;
  if (last_x == word.npos) return Scaling::none;
  std::string_view scale = word.substr(0, last_x);
  if (drop_suffix(scale, "f32"))
    return read_sizes(scale, operand.block) ? std::optional(Scaling::blockwise) : std::nullopt;
  operand.scale = find_element(scale);
  return operand.scale != nullptr ? std::optional(Scaling::tensor) : std::nullopt;
}

/// The schedule, the epilogue and the tile scheduler, each after an underscore.
void read_tail(std::string_view tail, int sm, Scaling scaling, Collective& kernel) {
  kernel.is_stream_k = drop_suffix(tail, "_stream_k");
  const bool is_direct = drop_suffix(tail, "_epi_nosmem");
  const bool is_tma = drop_suffix(tail, "_epi_tma");
  drop_prefix(tail, "_");
  const auto* found = std::ranges::find_if(kSchedules, [&](const CollectiveSchedule& schedule) {
    return schedule.sm == sm && schedule.scaling == scaling && schedule.suffix == tail;
  });
  if (found == kSchedules.end()) return;
  kernel.schedule = found;
  if (found->has("1sm")) {
    kernel.epilogue = is_direct ? "NoSmemWarpSpecialized1Sm" : "TmaWarpSpecialized1Sm";
  } else if (found->has("2sm")) {
    kernel.epilogue = is_direct ? "NoSmemWarpSpecialized2Sm" : "TmaWarpSpecialized2Sm";
  } else if (is_tma) {
    kernel.epilogue =
        found->has("cooperative") ? "TmaWarpSpecializedCooperative" : "TmaWarpSpecialized";
  } else {
    kernel.epilogue = is_direct ? "NoSmemWarpSpecialized" : "collective::EpilogueScheduleAuto";
  }
}

}  // namespace

const Element* find_element(std::string_view name) {
  const auto* found = std::ranges::find(kElements, name, &Element::name);
  return found == kElements.end() ? nullptr : found;
}

int Collective::c_alignment() const {
  const int widest = 128 / d->bits;
  return schedule->has("cpasync") ? std::min(widest, alignment) : widest;
}

std::optional<Collective> parse_collective(std::string_view name) {
  // cutlass3x_sm90_tensorop_gemm_A_B_SUM_C_D_TILE_CLUSTER_STAGES_LAYOUTS_alignN_SCHEDULE
  std::vector<std::string_view> words = split(name, '_');
  if (words.size() < 14) return std::nullopt;
  Collective kernel;
  int sm = 0;
  const auto scaling = read_operand(words[4], kernel.a);
  kernel.accumulator = find_element(words[6]);
  kernel.c = find_element(words[7]);
  kernel.d = find_element(words[8]);
  const std::string_view layouts = words[12];
  const bool is_read =
      drop_prefix(words[1], "sm") && read_sizes(words[1], {&sm, 1}) &&
      (words[2] == "tensorop" || words[2] == "bstensorop") && words[3].ends_with("gemm") &&
      !words[3].ends_with("spgemm") && scaling && read_operand(words[5], kernel.b) == scaling &&
      kernel.a.element->bits == kernel.b.element->bits && kernel.accumulator != nullptr &&
      kernel.c != nullptr && kernel.d != nullptr && kernel.d->bits > 0 &&
      read_sizes(words[9], kernel.tile) && read_sizes(words[10], kernel.cluster) &&
      read_sizes(words[11], {&kernel.stages, 1}) && layouts.size() == 3 &&
      layouts.find_first_not_of("nt") == layouts.npos && drop_prefix(words[13], "align") &&
      read_sizes(words[13], {&kernel.alignment, 1}) && kernel.alignment > 0;
  if (!is_read) return std::nullopt;
  kernel.a.is_row_major = layouts[0] == 't';
  kernel.b.is_row_major = layouts[1] == 't';
  kernel.c_is_row_major = layouts[2] == 't';
  const auto tail_at = static_cast<std::size_t>(words[13].data() - name.data()) + words[13].size();
  read_tail(name.substr(tail_at), sm, *scaling, kernel);
  return kernel.schedule != nullptr ? std::optional(kernel) : std::nullopt;
}

}  // namespace gemmcast::tune
