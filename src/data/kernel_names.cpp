#include "kernel_names.hpp"

#include <algorithm>
#include <array>
#include <charconv>
#include <limits>

#include "core/text.hpp"
#include "gemmcast/error.hpp"

namespace gemmcast {
namespace {

constexpr auto kVendorLabels = std::to_array<std::string_view>(
    {"", "vendor", "vendor-fp8", "cublas", "cublaslt", "rocblas", "hipblas", "hipblaslt"});
constexpr auto kVendorKernelPrefixes = std::to_array<std::string_view>(
    {"ampere_", "volta_", "turing_", "maxwell_", "sgemm_", "nvjet_", "cijk_"});

bool is_vendor_kernel(std::string_view name) {
  // cuBLAS ships CUTLASS kernels too, with the architecture after the prefix: cutlass_80_simt.
  constexpr std::string_view kCutlass = "cutlass_";
  const bool is_bundled_cutlass = name.starts_with(kCutlass) && name.size() > kCutlass.size() &&
                                  name[kCutlass.size()] >= '0' && name[kCutlass.size()] <= '9';
  return is_bundled_cutlass || name.find("_xmma_") != std::string_view::npos ||
         std::any_of(kVendorKernelPrefixes.begin(), kVendorKernelPrefixes.end(),
                     [&](std::string_view prefix) { return name.starts_with(prefix); });
}

/// The numbers of `128x128x64`; none when the word is anything else.
std::vector<int> sizes_in(std::string_view word) {
  std::vector<int> sizes;
  for (const std::string_view part : split(word, 'x')) {
    int size = 0;
    const auto [stop, error] = std::from_chars(part.data(), part.data() + part.size(), size);
    if (error != std::errc{} || stop != part.data() + part.size() || size < 1) return {};
    sizes.push_back(size);
  }
  return sizes;
}

/// From `s1688tf32gemm`, `sgemm`, or the operand's type that follows such a word.
std::optional<Dtype> cutlass_dtype(std::string_view name) {
  const std::size_t mark = name.find("gemm");
  if (mark == name.npos) return std::nullopt;
  const std::string_view word = name.substr(0, mark).substr(name.rfind('_', mark) + 1);
  const std::string_view rest = name.substr(mark + 4);
  if (word.starts_with('c') || word.starts_with('z') || word.starts_with('g')) return std::nullopt;
  // A scaled operand is spelt as its scale, an x and its type.
  const std::string_view operand = rest.substr(0, rest.find('_', 1));
  if (operand.ends_with("xe2m1")) return Dtype::fp4;
  if (operand.ends_with("xe4m3") || operand.ends_with("xe5m2")) return Dtype::fp8;
  for (const auto& [type, dtype] :
       {std::pair{"tf32", Dtype::tf32}, {"bf16", Dtype::bf16}, {"f16", Dtype::fp16}}) {
    if (word.ends_with(type)) return dtype;
  }
  for (const auto& [type, dtype] : {std::pair{"_f16", Dtype::fp16},
                                    {"_bf16", Dtype::bf16},
                                    {"_tf32", Dtype::tf32},
                                    {"_f32", Dtype::tf32},
                                    {"_f64", Dtype::fp64},
                                    {"_e4m3", Dtype::fp8},
                                    {"_e5m2", Dtype::fp8},
                                    {"_s8", Dtype::int8},
                                    {"_u8", Dtype::int8}}) {
    if (rest.starts_with(type)) return dtype;
  }
  if (word.starts_with('s')) return word == "s" ? Dtype::fp32 : Dtype::tf32;
  return word.starts_with('d')   ? std::optional(Dtype::fp64)
         : word.starts_with('h') ? std::optional(Dtype::fp16)
                                 : std::nullopt;
}

/// CUTLASS 2 names hold `128x128_8x2` (tile, then depth by stages); CUTLASS 3 names `128x128x64`.
void decode_cutlass(std::string_view name, KernelLabel& label) {
  Kernel& kernel = label.kernel;
  label.dtype = cutlass_dtype(name);
  // It gets fp32's accuracy from three tf32 products, and must not pass for one.
  const bool is_triple = label.dtype == Dtype::tf32 && name.find("tf32") == name.npos &&
                         name.find("_s1688gemm_") != name.npos;
  kernel.family = is_triple ? "cutlass-3xtf32" : "cutlass";
  if (name.find("f32xe") != name.npos) label.weights = Weights::fp8_block;
  if (name.find("gemm_ue8m0xe2m1") != name.npos) label.weights = Weights::mxfp4;
  kernel.uses_warp_mma = name.starts_with("cutlass_tensorop_");
  for (const std::string_view word : split(name, '_')) {
    const std::vector<int> sizes = sizes_in(word);
    if (sizes.size() >= 2 && !kernel.has_tile()) {
      kernel.tile_m = sizes[0];
      kernel.tile_n = sizes[1];
      if (sizes.size() > 2) kernel.tile_k = sizes[2];
    } else if (sizes.size() == 2 && !kernel.tile_k) {
      kernel.tile_k = sizes[0];
      kernel.stages = sizes[1];
    } else if (word.starts_with("align") && sizes_in(word.substr(5)).size() == 1) {
      label.alignment = sizes_in(word.substr(5)).front();
      kernel.set_parameter("p_alignment", *label.alignment);
    } else if (sizes.size() == 3 && !kernel.parameter("p_cluster_m")) {
      kernel.set_parameter("p_cluster_m", sizes[0]);
      kernel.set_parameter("p_cluster_n", sizes[1]);
    } else if (word.starts_with("sm") && sizes_in(word.substr(2)).size() == 1) {
      kernel.sm_version = sizes_in(word.substr(2)).front();
    } else if (word == "2sm") {
      kernel.set_parameter("p_sms", 2);
    } else if ((word.size() == 2 || word.size() == 3) &&
               word.find_first_not_of("nt") == word.npos) {
      label.layout = parse_layout(word.substr(0, 2));
    }
  }
}

}  // namespace

KernelLabel decode_kernel_label(std::string_view label) {
  const std::string name = to_lower(trim(label));
  KernelLabel decoded;
  if (std::find(kVendorLabels.begin(), kVendorLabels.end(), name) != kVendorLabels.end())
    return decoded;
  decoded.is_vendor_choice = is_vendor_kernel(name);
  if (decoded.is_vendor_choice) return decoded;

  Kernel& kernel = decoded.kernel;
  kernel.family = printable(name);
  if (name.starts_with("cutlass_") || name.starts_with("cutlass3x_")) decode_cutlass(name, decoded);
  kernel.thread_per_output = name == "tiled";
  kernel.simt_only = kernel.thread_per_output || name.find("simt") != std::string::npos;
  kernel.quantizes_input = name == "quantize+gemm";
  return decoded;
}

void set_tile(Kernel& kernel, std::string_view text) {
  const std::vector<int> sizes = sizes_in(to_lower(trim(text)));
  if (sizes.empty() || sizes.size() > 3) {
    throw InputError(quote(text) +
                     " is not a tile: write MxNxK with positive sizes, such as 128x128x32");
  }
  kernel.tile_m = sizes[0];
  kernel.tile_n = sizes[sizes.size() == 1 ? 0 : 1];
  if (sizes.size() != 2) kernel.tile_k = sizes.back();
}

}  // namespace gemmcast
