#pragma once

#include <cstddef>
#include <cstdint>

#include "gemmcast/gemm.hpp"

namespace gemmcast::measure {

/// How one element lies in memory. Two fp4 elements share a byte, the first in its low half.
enum class Encoding : std::uint8_t { fp64, fp32, fp16, bf16, e4m3, e2m1, int8, int32 };

Encoding operand_encoding(Dtype dtype);
/// fp8 and fp4 write bf16, and int8 writes int32, as cuBLASLt has it.
Encoding result_encoding(Dtype dtype);

std::size_t bits_of(Encoding encoding);
double load(Encoding encoding, const std::byte* elements, std::size_t index);
/// Rounds to the nearest, and saturates. `value` must be finite.
void store(Encoding encoding, std::byte* elements, std::size_t index, double value);

}  // namespace gemmcast::measure
