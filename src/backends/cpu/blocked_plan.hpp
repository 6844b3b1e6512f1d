#pragma once

#include <cstdint>

#include "kernels.hpp"

namespace gemmcast::cpu {

inline constexpr int kMostRegisterRows = 8;
inline constexpr int kMostRegisterVectors = 4;

/// Accumulators, one row of B, and one element of A.
constexpr bool fits_registers(int rows, int vectors, int registers) {
  return rows * vectors + vectors + 1 <= registers;
}

enum class Path : std::uint8_t {
  packed,    ///< Blocks of B are packed for L2, and rows of A stream past them.
  direct,    ///< B is read where it lies, being small or used only a few times.
  dot,       ///< Dot products along k, with no packing: for a C with few rows or columns.
  mirrored,  ///< As `direct`, on the transposed problem: for a few columns from a column-major A.
};

struct BlockedPlan {
  Path path = Path::packed;
  Blocking blocking{};
  int threads = 1;
  /// More than 1 when a small C is summed in slices along k, one for each thread.
  int slices = 1;
  /// Whether the next part of the operand is fetched during the arithmetic on this one.
  bool prefetches_a = false;
  bool prefetches_b = false;
};

/// Fills in all that `asked` leaves open. A blocking that is asked for always takes `packed`.
BlockedPlan plan_blocked(const Gemm& gemm, const Blocking& asked, int threads);

/// The SIMD half. `plan` must come from `plan_blocked`.
void run_blocked(const Gemm& gemm, const Matrices& matrices, const BlockedPlan& plan);

/// Operations per second in fp32 on this thread, over about 20 microseconds.
double probe_flops();
/// Reads the floats as fast as one thread can.
float sum_of(const float* values, std::size_t count);

}  // namespace gemmcast::cpu
