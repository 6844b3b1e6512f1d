#pragma once

// The kernels of CUTLASS 4.2's library that use its older, warp-level interface. A test checks each
// name against the library's generator.

#include <array>
#include <optional>
#include <string>

#include "candidates.hpp"

namespace gemmcast::tune {

/// The kernels of one dtype and instruction.
struct CutlassSeries {
  Dtype dtype;
  int least_sm;
  int most_sm;
  /// What their names start with.
  std::string_view prefix;
  std::array<int, 3> instruction;
  /// In elements. The library has each power of two between these.
  int least_alignment;
  int most_alignment;
  bool is_tn_only;
  /// Each is `MxNxK:stages:warps along m, n and k`.
  std::string_view tiles;

  [[nodiscard]] bool is_simt() const { return instruction[0] == 1; }
};

/// The parts of a name such as `cutlass_tensorop_bf16_s16832gemm_e4m3_128x128_64x5_tn_align16`.
struct CutlassName {
  std::string_view operand, result, accumulator;
  /// Its sizes run together; empty on the ordinary cores.
  std::string_view instruction;
};

/// None for a kernel that is complex, sparse or mixed, or that rounds its operands otherwise.
std::optional<CutlassName> split_cutlass_name(std::string_view name);

/// Adds the collective builders' kernels too.
void add_cutlass_candidates(const Query& query, Space& space);

/// The series that would run the candidate's tile; null when the device and dtype have none.
const CutlassSeries* series_for(const Query& query, const Candidate& candidate);

/// Gives a user's tile the depth, stages, warps and alignment that it leaves out.
void complete_cutlass_candidate(const Query& query, Candidate& candidate);

/// Why CUTLASS would not compile or start the candidate; empty when it would.
std::string cutlass_objection(const Query& query, const Candidate& candidate);

/// The 32-bit registers in which each thread keeps its sums.
double cutlass_accumulators(const Query& query, const Candidate& candidate);

std::string cutlass_name(const CutlassSeries& series, const Candidate& candidate, Layout layout);

bool is_in_cutlass_library(const CutlassSeries& series, const Candidate& candidate);

/// Along m, n and k.
std::array<int, 3> warps_of(const Kernel& kernel);

}  // namespace gemmcast::tune
