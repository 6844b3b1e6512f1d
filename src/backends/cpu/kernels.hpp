#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "gemmcast/gemm.hpp"

namespace gemmcast::cpu {

/// Dense matrices of the GEMM's dtype, fp32 or fp64. C is row-major; batches lie end to end.
struct Matrices {
  const void* a = nullptr;
  const void* b = nullptr;
  void* c = nullptr;
};

/// How `blocked` cuts up a GEMM. What is 0 is chosen for the shape and the processor.
struct Blocking {
  /// A thread's block of C.
  std::int64_t rows = 0;
  std::int64_t columns = 0;
  /// The step along k. A packed `depth` x `columns` block of B should stay in L2.
  std::int64_t depth = 0;
  /// The block of C that is held in registers.
  int register_rows = 0;
  int register_columns = 0;
};

/// The instruction set that `blocked` runs on this processor.
struct VectorUnit {
  std::string_view name;
  int bytes = 0;
  int registers = 0;
};
VectorUnit vector_unit();

/// Why that blocking cannot run here; empty when it can.
std::string blocking_problem(const Blocking& blocking, Dtype dtype);
/// The path and the blocking that `blocked_gemm` takes, in words.
std::string describe_blocked(const Gemm& gemm, const Blocking& blocking, int threads);

/// Our own packed kernel. Where beta is 0, C is not read. Throws std::invalid_argument for a
/// blocking that has a problem.
void blocked_gemm(const Gemm& gemm, const Matrices& matrices, const Blocking& blocking,
                  int threads);

/// The paper's kernel: square tiles of A and B are copied aside, then multiplied in plain loops.
void tiled_gemm(const Gemm& gemm, const Matrices& matrices, int tile, int threads);

}  // namespace gemmcast::cpu
