#pragma once

// The kernels that CUTLASS 4.2's collective builders make for Hopper and Blackwell. A kernel's name
// says all that the builders need, so a candidate's label is its definition.

#include <array>
#include <optional>
#include <string>

#include "candidates.hpp"

namespace gemmcast::tune {

/// A type as kernels' names spell it.
struct Element {
  std::string_view name;
  std::string_view type;
  int bits;
};

/// Null for a word that is no type.
const Element* find_element(std::string_view name);

/// `blockwise` scales are fp32 factors that the kernel applies; the tensor cores apply `tensor`
/// ones.
enum class Scaling : std::uint8_t { none, blockwise, tensor };

struct CollectiveSchedule {
  int sm;
  Scaling scaling;
  /// What follows the alignment in a name.
  std::string_view suffix;
  /// In `cutlass::gemm`.
  std::string_view type;

  [[nodiscard]] bool has(std::string_view word) const { return suffix.find(word) != suffix.npos; }
};

struct Collective {
  struct Operand {
    const Element* element = nullptr;
    const Element* scale = nullptr;
    /// The rows and the depth that share a blockwise scale.
    std::array<int, 2> block{};
    bool is_row_major = false;
  };
  Operand a, b;
  const Element* accumulator = nullptr;
  const Element* c = nullptr;
  const Element* d = nullptr;
  bool c_is_row_major = false;
  /// Of both SMs, where two share it.
  std::array<int, 3> tile{};
  /// Zeros where the launch chooses it.
  std::array<int, 3> cluster{};
  /// 0 for as many as fit.
  int stages = 0;
  int alignment = 0;
  const CollectiveSchedule* schedule = nullptr;
  /// In `cutlass::epilogue`.
  std::string_view epilogue;
  bool is_stream_k = false;

  /// In elements.
  [[nodiscard]] int c_alignment() const;
};

inline bool is_collective(const Candidate& candidate) {
  return candidate.label.starts_with("cutlass3x_");
}

/// None for a name with a part that is not known here, as sparse and grouped kernels have.
std::optional<Collective> parse_collective(std::string_view name);

void set_collective_warps(Kernel& kernel);

/// Whether the device and dtype have any.
bool add_collective_candidates(const Query& query, Space& space);

/// Blackwell's own kernel with this tile, if its tensor cores can run one.
std::optional<Candidate> collective_for_tile(const Query& query, const Kernel& kernel);

/// Why the builders would refuse it, or the kernel would not start; empty when they would not.
std::string collective_objection(const Query& query, const Candidate& candidate);

/// The 32-bit registers in which each thread keeps its sums.
double collective_accumulators(const Collective& kernel);

/// The name of the kernel in `cutlass_profiler`; empty where its library has none.
std::string collective_library_name(const Query& query, const Candidate& candidate);

}  // namespace gemmcast::tune
