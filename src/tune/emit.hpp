#pragma once

#include <span>
#include <string>
#include <vector>

#include "candidates.hpp"

namespace gemmcast::tune {

// Each takes candidates with the queries that they were chosen for. Nothing of a user's text but
// numbers and a plain kernel name reaches the result. They throw InputError for a candidate of
// another family.

struct Choice {
  Query query{};
  Candidate candidate{};
};

/// A header with one device-level type for each, named Gemm1, Gemm2 and so on. C is row-major,
/// unless the user named a kernel whose C is not.
std::string emit_cutlass(std::span<const Choice> choices);

/// The commands that build and run these kernels in `cutlass_profiler`.
std::string emit_profiler(std::span<const Choice> choices);

/// The CMake options that build these kernels alone.
std::string emit_cmake(std::span<const Choice> choices);

/// Python that defines `configs`, for `triton.autotune`.
std::string emit_triton(std::span<const Choice> choices);

}  // namespace gemmcast::tune
