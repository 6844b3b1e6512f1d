#pragma once

#include <array>
#include <cstdint>
#include <string>
#include <string_view>

namespace gemmcast {

enum class Dtype : std::uint8_t { fp64, fp32, tf32, fp16, bf16, fp8, int8, fp4 };
inline constexpr std::array kDtypes{Dtype::fp64, Dtype::fp32, Dtype::tf32, Dtype::fp16,
                                    Dtype::bf16, Dtype::fp8,  Dtype::int8, Dtype::fp4};

/// Storage of A, then B: `t` is row-major, `n` column-major.
enum class Layout : std::uint8_t { nn, nt, tn, tt };

/// The conditions under which a time is taken. See docs/files.md.
enum class Regime : std::uint8_t { burst, sustained, cold, call };

/// What A and B hold. Constant operands switch fewer transistors, and so draw less power.
enum class OperandValues : std::uint8_t { random, constant };

/// C[m,n] = alpha * A[m,k] * B[k,n] + beta * C, `batch` times.
struct Gemm {
  std::int64_t m = 1;
  std::int64_t n = 1;
  std::int64_t k = 1;
  std::int64_t batch = 1;
  Dtype dtype = Dtype::fp16;
  Layout layout = Layout::tn;
  double alpha = 1;
  double beta = 0;

  bool operator==(const Gemm&) const = default;

  [[nodiscard]] double operations() const;
  [[nodiscard]] double a_bytes() const;
  [[nodiscard]] double b_bytes() const;
  [[nodiscard]] double c_bytes() const;
  /// Memory that the three matrices occupy.
  [[nodiscard]] double footprint_bytes() const { return a_bytes() + b_bytes() + c_bytes(); }
  /// The least traffic possible: each matrix once, and C twice when beta reads it.
  [[nodiscard]] double compulsory_bytes() const;
  [[nodiscard]] bool a_is_row_major() const { return layout == Layout::tn || layout == Layout::tt; }
  [[nodiscard]] bool b_is_row_major() const { return layout == Layout::nt || layout == Layout::tt; }
};

/// The same product transposed, C' = B' A': what a column-major C is when read as row-major.
Gemm mirrored(Gemm gemm);

double element_bytes(Dtype dtype);
/// Types narrower than 16 bits are taken to write a 16-bit result.
double output_element_bytes(Dtype dtype);

std::string_view to_string(Dtype dtype);
std::string_view to_string(Layout layout);
std::string_view to_string(Regime regime);
std::string_view to_string(OperandValues values);
/// `MxNxK`.
std::string shape_text(const Gemm& gemm);

// Each parser accepts the usual spellings in any letter case and throws InputError otherwise.
Dtype parse_dtype(std::string_view text);
Layout parse_layout(std::string_view text);
Regime parse_regime(std::string_view text);
OperandValues parse_operand_values(std::string_view text);
/// Reads `MxNxK`; the other fields keep their defaults.
Gemm parse_shape(std::string_view text);

/// Throws InputError for a size below 1, or matrices whose bytes overflow 64 bits.
void validate(const Gemm& gemm);

}  // namespace gemmcast
