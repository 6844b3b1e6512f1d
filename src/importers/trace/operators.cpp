// What the names and arguments of operators and kernels say.

#include <fmt/format.h>

#include "events.hpp"

namespace gemmcast::importers {
namespace {

using Sizes = std::vector<std::int64_t>;

/// An operator whose arguments give a shape.
struct Signature {
  std::string_view name;
  Work work;
  /// The place of its first operand. A GEMM's bias, or a result's gradient, comes before.
  std::size_t first = 0;
  // Of attention: the place of `is_causal`, and whether heads come before tokens.
  std::size_t causal = 0;
  bool has_heads_first = true;
};

const Signature* signature_of(std::string_view name) {
  using enum Work;
  static constexpr auto kSignatures = std::to_array<Signature>(
      {{"aten::mm", gemm},
       {"aten::bmm", gemm},
       {"aten::_scaled_mm", gemm},
       {"aten::_int_mm", gemm},
       {"aten::addmm", gemm, 1},
       {"aten::addmm_", gemm, 1},
       {"aten::_addmm_activation", gemm, 1},
       {"aten::baddbmm", gemm, 1},
       {"aten::baddbmm_", gemm, 1},
       {"aten::convolution", convolution},
       {"aten::convolution_backward", convolution, 1},
       {"aten::cudnn_convolution_backward", convolution},
       {"aten::_scaled_dot_product_flash_attention", attention, 0, 4},
       {"aten::_scaled_dot_product_flash_attention_for_cpu", attention, 0, 4},
       {"aten::_scaled_dot_product_efficient_attention", attention, 0, 6},
       {"aten::_scaled_dot_product_cudnn_attention", attention, 0, 6},
       {"aten::_scaled_dot_product_flash_attention_backward", attention, 1, 11},
       {"aten::_scaled_dot_product_flash_attention_for_cpu_backward", attention, 1, 7},
       {"aten::_scaled_dot_product_efficient_attention_backward", attention, 1, 11},
       {"aten::_scaled_dot_product_cudnn_attention_backward", attention, 1, 14},
       {"flash_attn::_flash_attn_forward", attention, 0, 5, false},
       {"flash_attn::_flash_attn_backward", attention, 1, 11, false}});
  const auto* found = std::ranges::find(kSignatures, name, &Signature::name);
  return found == kSignatures.end() ? nullptr : found;
}

bool has_any(std::string_view text, std::initializer_list<std::string_view> parts) {
  return std::ranges::any_of(parts, [&](std::string_view part) { return has(text, part); });
}

template <typename Item>
Item item_at(const std::vector<Item>& items, std::size_t place) {
  return place < items.size() ? items[place] : Item{};
}

/// Empty where it has no elements, or too many.
Sizes tensor_at(const Arguments& arguments, std::size_t place) {
  Sizes sizes = item_at(arguments.sizes, place);
  double elements = 1;
  for (const std::int64_t size : sizes) elements *= std::max(0.0, static_cast<double>(size));
  return elements > 0 && elements < 0x1p40 ? sizes : Sizes();
}

std::optional<Dtype> dtype_of(std::string_view type) {
  for (const auto& [part, dtype] : {std::pair{"BFloat16", Dtype::bf16},
                                    {"Half", Dtype::fp16},
                                    {"Float8", Dtype::fp8},
                                    {"Float4", Dtype::fp4},
                                    {"float", Dtype::fp32},
                                    {"double", Dtype::fp64},
                                    {"signed char", Dtype::int8}}) {
    if (has(type, part) && !has(type, "complex")) return dtype;
  }
  return std::nullopt;
}

bool read_product(const Signature& signature, const Arguments& arguments,
                  TracedOperation& operation) {
  const Sizes left = tensor_at(arguments, signature.first),
              right = tensor_at(arguments, signature.first + 1);
  if (left.size() != right.size() || left.size() < 2 || left.size() > 3) return false;
  Gemm& gemm = operation.gemm.value();
  gemm.batch = left.size() == 3 ? left[0] : 1;
  gemm.m = left[left.size() - 2];
  gemm.n = right.back();
  // PyTorch counts fp4 in pairs.
  gemm.k = left.back() * (gemm.dtype == Dtype::fp4 ? 2 : 1);
  const Sizes left_strides = item_at(arguments.strides, signature.first),
              right_strides = item_at(arguments.strides, signature.first + 1);
  operation.knows_layout =
      left_strides.size() == left.size() && right_strides.size() == left.size();
  if (operation.knows_layout)
    gemm.layout = parse_layout(std::string{left_strides.back() == 1 ? 't' : 'n',
                                           right_strides[left.size() - 2] == 1 ? 'n' : 't'});
  const bool is_scaled = signature.name == "aten::_scaled_mm";
  const Sizes added = is_scaled ? tensor_at(arguments, 4)
                      : signature.first == 1 && item_at(arguments.values, 3) != "0"
                          ? tensor_at(arguments, 0)
                          : Sizes();
  // A row is added as the result is written; a whole matrix has to be read.
  gemm.beta = added.size() > 1 && added[added.size() - 2] > 1 ? 1 : 0;
  operation.has_bias = !added.empty() && gemm.beta == 0;
  return true;
}

bool read_attention(const Signature& signature, const Arguments& arguments,
                    TracedOperation& operation) {
  const Sizes queries = tensor_at(arguments, signature.first),
              keys = tensor_at(arguments, signature.first + 1),
              values = tensor_at(arguments, signature.first + 2);
  if (queries.size() != 4 || keys.size() != 4 || values.size() != 4) return false;
  const std::size_t heads = signature.has_heads_first ? 1 : 2, tokens = 3 - heads;
  operation.gemm.value().batch = queries[0];
  operation.attention = {
      queries[tokens],
      keys[tokens],
      queries[heads],
      keys[heads],
      queries[3],
      values[3],
      item_at(arguments.values, signature.causal) == "True" && queries[tokens] <= keys[tokens]};
  return queries[heads] % keys[heads] == 0;
}

bool read_convolution(const Signature& signature, const Arguments& arguments,
                      TracedOperation& operation) {
  const Sizes input = tensor_at(arguments, signature.first),
              filters = tensor_at(arguments, operation.is_backward ? 2 : 1);
  if (input.size() < 3 || filters.size() != input.size() || input[1] % filters[1] != 0 ||
      filters[0] % (input[1] / filters[1]) != 0)
    return false;
  // Old traces do not record the stride, and padding hardly changes the size.
  const std::optional<std::int64_t> stride = whole_number(
      until(after(item_at(arguments.values, operation.is_backward ? 4 : 3), "["), ",]"));
  Gemm& gemm = operation.gemm.value();
  gemm.batch = input[1] / filters[1];
  std::tie(gemm.m, gemm.n, gemm.k) = std::tuple(input[0], filters[0] / gemm.batch, filters[1]);
  for (std::size_t axis = 2; axis < input.size(); ++axis) {
    gemm.m *= (input[axis] - 1) / std::max<std::int64_t>(1, stride.value_or(1)) + 1;
    gemm.k *= filters[axis];
  }
  operation.convolution = fmt::format("{} by {}{}", fmt::join(input, "x"), fmt::join(filters, "x"),
                                      stride > 1 ? fmt::format(", stride {}", *stride) : "");
  return true;
}

}  // namespace

bool has_known_arguments(std::string_view operator_name) {
  return signature_of(operator_name) != nullptr;
}

std::optional<TracedOperation> shaped_operation(std::string_view operator_name,
                                                const Arguments& arguments) {
  const Signature* signature = signature_of(operator_name);
  const std::optional<Dtype> dtype =
      signature == nullptr ? std::nullopt : dtype_of(item_at(arguments.types, signature->first));
  if (!dtype) return std::nullopt;
  TracedOperation operation{.work = signature->work,
                            .name = std::string(operator_name),
                            .gemm = Gemm{.dtype = *dtype},
                            .is_backward = has(operator_name, "backward")};
  const auto read = signature->work == Work::gemm        ? read_product
                    : signature->work == Work::attention ? read_attention
                                                         : read_convolution;
  if (!read(*signature, arguments, operation) || operation.gemm->footprint_bytes() > 0x1p50)
    return std::nullopt;
  return operation;
}

Work work_of_operator(std::string_view name) {
  if (const Signature* signature = signature_of(name)) return signature->work;
  const std::string lower = to_lower(name);
  if (has_any(lower, {"attention", "attn"})) return Work::attention;
  return has_any(lower, {"convolution", "conv1d", "conv2d", "conv3d", "conv_"}) ? Work::convolution
                                                                                : Work::other;
}

Work work_of_kernel(std::string_view name) {
  const std::string lower = to_lower(name);
  if (has_any(lower, {"nccl", "rccl", "nvshmem", "all_reduce", "allreduce", "all_gather",
                      "allgather", "reduce_scatter", "reducescatter", "all_to_all", "alltoall",
                      "cross_device_reduce", "::internode", "::intranode"}))
    return Work::collective;
  // fbgemm's kernels look up embeddings, and cuDNN's convolutions are implicit GEMMs.
  if (has(lower, "fbgemm")) return Work::other;
  if (has_any(lower, {"attention", "attn", "fmha", "flash_fwd", "flash_bwd", "flash::", "sdpa",
                      "_mla_", "batchdecode", "batchprefill"}))
    return Work::attention;
  if (has_any(lower, {"convolve", "conv2d", "conv_", "fprop", "dgrad", "wgrad", "implicit_gemm",
                      "winograd", "scudnn", "igemm_", "miopensp3"}))
    return Work::convolution;
  const bool is_product =
      has_any(lower, {"gemm", "gemv", "matmul", "nvjet", "cijk_", "splitkreduce", "marlin",
                      "machete", "wvsplitk", "fused_moe_kernel"}) ||
      lower.starts_with("bmm_") || (lower.starts_with("triton_tem") && has(lower, "mm"));
  return is_product ? Work::gemm : Work::other;
}

void learn_from_kernel(TracedOperation& operation) {
  if (!operation.gemm || operation.attention) return;
  Gemm& gemm = *operation.gemm;
  const std::string kernel = to_lower(operation.kernel);
  if (gemm.dtype == Dtype::fp32 && has_any(kernel, {"tf32", "tensorop", "xf32", "_s_mx_"}))
    gemm.dtype = Dtype::tf32;
  if (operation.knows_layout) return;
  for (const std::string_view word : split(until(kernel, ">("), '_')) {
    if (word.size() != 2 || word.find_first_not_of("nt") != std::string_view::npos) continue;
    // The library is given the mirrored problem.
    gemm.layout = mirrored({.layout = parse_layout(word)}).layout;
    operation.knows_layout = true;
  }
}

bool only_reorders(std::string_view kernel) {
  return has_any(kernel, {"nchwToNhwc", "nhwcToNchw", "batched_transpose"});
}

}  // namespace gemmcast::importers
