#include "emit.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cctype>
#include <set>

#include "core/text.hpp"
#include "cutlass_collective.hpp"
#include "cutlass_library.hpp"
#include "cutlass_types.hpp"
#include "gemmcast/error.hpp"

namespace gemmcast::tune {
namespace {

void require_family(const Candidate& candidate, std::string_view family) {
  if (candidate.kernel.family != family || !candidate.kernel.has_tile())
    throw InputError(fmt::format("this output is for {} tiles, and {} is not one", family,
                                 quote(candidate.label)));
}

void require_cutlass(const Choice& choice) {
  require_family(choice.candidate, "cutlass");
  if (const std::string reason = why_not(choice.query, choice.candidate); !reason.empty())
    throw InputError(reason);
}

std::string architecture_of(const Query& query) {
  const int sm = query.device->architecture.sm_version;
  return fmt::format("{}{}", sm, sm >= 90 ? "a" : "");
}

/// The profiler's C is column-major. Its CUTLASS 2 kernels compute the transpose, so the mirrored
/// problem runs the very kernel that a row-major C needs.
Gemm as_the_profiler_sees_it(const Choice& choice) {
  const Candidate& candidate = choice.candidate;
  return is_collective(candidate) || candidate.is_as_named ? choice.query.gemm
                                                           : mirrored(choice.query.gemm);
}

std::string library_name(const Choice& choice) {
  require_cutlass(choice);
  const Candidate& candidate = choice.candidate;
  std::string name;
  if (candidate.is_as_named) {
    // The name goes into a shell command.
    const auto is_plain = [](unsigned char letter) {
      return std::isalnum(letter) != 0 || letter == '_';
    };
    if (std::ranges::all_of(candidate.label, is_plain)) name = candidate.label;
  } else if (is_collective(candidate)) {
    name = collective_library_name(choice.query, candidate);
  } else if (const CutlassSeries& series = *series_for(choice.query, candidate);
             is_in_cutlass_library(series, candidate)) {
    name = cutlass_name(series, candidate, as_the_profiler_sees_it(choice).layout);
  }
  if (name.empty())
    throw InputError(fmt::format("cutlass_profiler has no kernel {}: use --emit cutlass",
                                 quote(candidate.description())));
  return name;
}

std::string profiler_command(const Choice& choice) {
  const std::string name = library_name(choice);
  Gemm gemm = as_the_profiler_sees_it(choice);
  std::string note;
  std::string_view operation = "gemm";
  if (const auto kernel = parse_collective(name)) {
    if (kernel->schedule->scaling == Scaling::blockwise) operation = "blockwise_gemm";
    if (kernel->schedule->scaling == Scaling::tensor) operation = "block_scaled_gemm";
    const std::int64_t unit = kernel->c_is_row_major ? 1 : kernel->c_alignment();
    if (gemm.m % unit != 0) {
      note = fmt::format(
          "# This kernel stores a column-major C in runs of {}, so m is padded from {}. The tiles "
          "are the same.\n",
          unit, gemm.m);
      gemm.m += unit - gemm.m % unit;
    }
  }
  return note + fmt::format(
                    "build/tools/profiler/cutlass_profiler --operation={} --kernels={} --m={} "
                    "--n={} --k={} "
                    "--alpha={:g} --beta={:g} --batch_count={} --split_k_slices={}\n",
                    operation, name, gemm.m, gemm.n, gemm.k, gemm.alpha, gemm.beta, gemm.batch,
                    choice.candidate.kernel.split_k.value_or(1));
}

}  // namespace

std::string emit_cutlass(std::span<const Choice> choices) {
  if (choices.empty()) return "";
  std::set<std::string_view> headers{"cutlass/cutlass.h"};
  std::string types;
  for (std::size_t at = 0; at < choices.size(); ++at) {
    const Choice& choice = choices[at];
    require_cutlass(choice);
    if (is_collective(choice.candidate)) {
      headers.insert({"cutlass/epilogue/collective/collective_builder.hpp",
                      "cutlass/gemm/collective/collective_builder.hpp",
                      "cutlass/gemm/device/gemm_universal_adapter.h",
                      "cutlass/gemm/kernel/gemm_universal.hpp"});
    } else {
      headers.insert("cutlass/gemm/device/gemm_universal.h");
    }
    const Gemm& gemm = choice.query.gemm;
    types += fmt::format("\n// For {} {} {}.\n", shape_text(gemm), to_string(gemm.dtype),
                         to_string(gemm.layout));
    if (spills_registers(choice.query, choice.candidate))
      types += "// Its accumulators do not fit in the registers: expect ptxas to report spills.\n";
    types += cutlass_type(choice, at + 1);
  }
  // Without NDEBUG, assertions make ptxas serialise wgmma.
  std::string text = fmt::format(
      "// nvcc -std=c++17 -O3 -DNDEBUG --expt-relaxed-constexpr -gencode "
      "arch=compute_{0},code=sm_{0} -I "
      "CUTLASS/include\n",
      architecture_of(choices.front().query));
  for (const std::string_view header : headers) text += fmt::format("#include <{}>\n", header);
  return text + types + "\nusing Gemm = Gemm1;\n";
}

std::string emit_cmake(std::span<const Choice> choices) {
  if (choices.empty()) return "";
  std::vector<std::string> names;
  for (const Choice& choice : choices) {
    if (const std::string name = library_name(choice);
        std::ranges::find(names, name) == names.end())
      names.push_back(name);
  }
  return fmt::format("-DCUTLASS_NVCC_ARCHS={} -DCUTLASS_LIBRARY_KERNELS={}\n",
                     architecture_of(choices.front().query), fmt::join(names, ","));
}

std::string emit_profiler(std::span<const Choice> choices) {
  std::string text =
      "# In a checkout of CUTLASS. The profiler's C is column-major, so where m and n are swapped\n"
      "# it runs the kernel that a row-major C needs.\n"
      "cmake -B build " +
      emit_cmake(choices) + "cmake --build build --target cutlass_profiler\n";
  for (const Choice& choice : choices) text += profiler_command(choice);
  return text;
}

std::string emit_triton(std::span<const Choice> choices) {
  std::string text = "import triton\n\nconfigs = [\n";
  for (const Choice& choice : choices) {
    require_family(choice.candidate, "triton");
    const Kernel& kernel = choice.candidate.kernel;
    const std::string line = fmt::format(
        "    triton.Config({{\"BLOCK_M\": {}, \"BLOCK_N\": {}, \"BLOCK_K\": {}, \"GROUP_M\": "
        "8{}}}, num_stages={}, num_warps={:g}),\n",
        *kernel.tile_m, *kernel.tile_n, kernel.tile_k.value_or(32),
        kernel.split_k > 1 ? fmt::format(", \"SPLIT_K\": {}", *kernel.split_k) : "",
        kernel.stages.value_or(3), kernel.parameter("p_warps").value_or(4));
    if (text.find(line) == std::string::npos) text += line;
  }
  return text + "]\n";
}

}  // namespace gemmcast::tune
