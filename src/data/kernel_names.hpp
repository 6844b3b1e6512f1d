#pragma once

#include <optional>
#include <string_view>

#include "gemmcast/gemm.hpp"

namespace gemmcast {

/// What a `kernel` label says.
struct KernelLabel {
  Kernel kernel;
  std::optional<Layout> layout{};
  /// The label is a kernel that the vendor library chose. That choice is not known before the
  /// run, so the tile recorded beside it is no input.
  bool is_vendor_choice = false;
  /// In elements.
  std::optional<int> alignment{};
  /// That of the arithmetic, which may be narrower than the operands' own.
  std::optional<Dtype> dtype{};
  /// Given where the dtype alone does not say how B is scaled.
  std::optional<Weights> weights{};
};

/// Takes a family, a full kernel name, or any other label, which is then a family of its own.
KernelLabel decode_kernel_label(std::string_view label);

/// Sets the tile from `MxNxK`, `MxN`, or one size for a square tile. Throws InputError.
void set_tile(Kernel& kernel, std::string_view text);

}  // namespace gemmcast
