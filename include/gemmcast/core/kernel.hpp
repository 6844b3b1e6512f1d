#pragma once

#include <algorithm>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace gemmcast {

/// The family of cuBLAS, rocBLAS and their like, which choose a kernel for themselves.
inline constexpr std::string_view kVendorFamily = "vendor";

/// The threads of a CPU kernel. Absent means one for each core.
inline constexpr std::string_view kThreadsParameter = "p_threads";

/// The code that runs a GEMM. What is left unset is chosen as a library would choose it.
struct Kernel {
  std::string family{kVendorFamily};
  std::optional<int> tile_m{};
  std::optional<int> tile_n{};
  std::optional<int> tile_k{};
  std::optional<int> stages{};
  std::optional<int> split_k{};
  /// Runs on the ordinary cores even where the dtype has tensor cores.
  bool simt_only = false;
  /// Each thread computes one element of C, as in the paper's tiled kernel.
  bool thread_per_output = false;
  /// A pass that converts A from 16 bits to the dtype runs first, and is part of the time.
  bool quantizes_input = false;
  /// Uses the warp-level `mma` of CUTLASS 2, which cannot reach the peak from Hopper on.
  bool uses_warp_mma = false;
  /// Further tuning parameters (`p_warps`), by column name.
  std::vector<std::pair<std::string, double>> parameters{};
  /// The architecture that its name gives, such as 90; 0 for none.
  int sm_version = 0;

  [[nodiscard]] bool has_tile() const { return tile_m && tile_n; }
  [[nodiscard]] std::optional<double> parameter(std::string_view name) const {
    for (const auto& [key, value] : parameters) {
      if (key == name) return value;
    }
    return std::nullopt;
  }
  /// Keeps the parameters in order of name, as files give them.
  void set_parameter(std::string_view name, double value) {
    std::erase_if(parameters, [&](const auto& known) { return known.first == name; });
    parameters.emplace_back(name, value);
    std::sort(parameters.begin(), parameters.end());
  }
};

}  // namespace gemmcast
