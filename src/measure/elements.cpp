#include "elements.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <cstring>
#include <limits>

namespace gemmcast::measure {
namespace {

/// A float of 16 bits or fewer.
struct Minifloat {
  unsigned exponent_bits;
  unsigned mantissa_bits;
  /// Codes above this, sign aside, are infinite or not a number.
  unsigned largest_code;

  [[nodiscard]] unsigned sign_bit() const { return 1U << (exponent_bits + mantissa_bits); }
  /// The exponent of the smallest step.
  [[nodiscard]] int least_exponent() const {
    return 2 - (1 << (exponent_bits - 1)) - static_cast<int>(mantissa_bits);
  }

  [[nodiscard]] double decode(unsigned code) const {
    const unsigned magnitude = code & (sign_bit() - 1);
    if (magnitude > largest_code) return std::numeric_limits<double>::quiet_NaN();
    const unsigned doublings = std::max(magnitude >> mantissa_bits, 1U) - 1;
    const double value = std::ldexp(magnitude - (doublings << mantissa_bits),
                                    least_exponent() + static_cast<int>(doublings));
    return (code & sign_bit()) != 0 ? -value : value;
  }

  [[nodiscard]] unsigned encode(double value) const {
    const double steps = std::ldexp(std::abs(value), -least_exponent());
    const int doublings =
        std::max(0, std::ilogb(std::max(steps, 1.0)) - static_cast<int>(mantissa_bits));
    const double magnitude = std::ldexp(doublings, static_cast<int>(mantissa_bits)) +
                             std::nearbyint(std::ldexp(steps, -doublings));
    return static_cast<unsigned>(std::min<double>(magnitude, largest_code)) |
           (value < 0 ? sign_bit() : 0);
  }
};

constexpr Minifloat kFp16{5, 10, 0x7BFF};
constexpr Minifloat kBf16{8, 7, 0x7F7F};
constexpr Minifloat kE4m3{4, 3, 0x7E};
constexpr Minifloat kE2m1{2, 1, 0x7};

template <typename Stored>
Stored get(const std::byte* elements, std::size_t index) {
  Stored value;
  std::memcpy(&value, elements + index * sizeof value, sizeof value);
  return value;
}

template <typename Stored, typename Value>
void put(std::byte* elements, std::size_t index, Value value) {
  const auto stored = static_cast<Stored>(value);
  std::memcpy(elements + index * sizeof stored, &stored, sizeof stored);
}

template <typename Stored>
double saturated(double value) {
  return std::clamp<double>(value, std::numeric_limits<Stored>::lowest(),
                            std::numeric_limits<Stored>::max());
}

}  // namespace

Encoding operand_encoding(Dtype dtype) {
  using enum Encoding;
  constexpr std::array kByDtype{fp64, fp32, fp32, fp16, bf16, e4m3, int8, e2m1};
  return kByDtype[static_cast<std::size_t>(dtype)];
}

Encoding result_encoding(Dtype dtype) {
  if (dtype == Dtype::int8) return Encoding::int32;
  return dtype == Dtype::fp8 || dtype == Dtype::fp4 ? Encoding::bf16 : operand_encoding(dtype);
}

std::size_t bits_of(Encoding encoding) {
  constexpr std::array<std::size_t, 8> kByEncoding{64, 32, 16, 16, 8, 4, 8, 32};
  return kByEncoding[static_cast<std::size_t>(encoding)];
}

double load(Encoding encoding, const std::byte* elements, std::size_t index) {
  switch (encoding) {
    case Encoding::fp64: return get<double>(elements, index);
    case Encoding::fp32: return get<float>(elements, index);
    case Encoding::fp16: return kFp16.decode(get<std::uint16_t>(elements, index));
    case Encoding::bf16: return kBf16.decode(get<std::uint16_t>(elements, index));
    case Encoding::e4m3: return kE4m3.decode(get<std::uint8_t>(elements, index));
    case Encoding::e2m1:
      return kE2m1.decode((get<std::uint8_t>(elements, index / 2) >> (index % 2 * 4)) & 0xFU);
    case Encoding::int8: return get<std::int8_t>(elements, index);
    case Encoding::int32: break;
  }
  return get<std::int32_t>(elements, index);
}

void store(Encoding encoding, std::byte* elements, std::size_t index, double value) {
  switch (encoding) {
    case Encoding::fp64: return put<double>(elements, index, value);
    case Encoding::fp32: return put<float>(elements, index, saturated<float>(value));
    case Encoding::fp16: return put<std::uint16_t>(elements, index, kFp16.encode(value));
    case Encoding::bf16: return put<std::uint16_t>(elements, index, kBf16.encode(value));
    case Encoding::e4m3: return put<std::uint8_t>(elements, index, kE4m3.encode(value));
    case Encoding::e2m1: {
      const std::size_t shift = index % 2 * 4;
      const unsigned other = get<std::uint8_t>(elements, index / 2) & (0xF0U >> shift);
      return put<std::uint8_t>(elements, index / 2, other | (kE2m1.encode(value) << shift));
    }
    case Encoding::int8:
      return put<std::int8_t>(elements, index, std::nearbyint(saturated<std::int8_t>(value)));
    case Encoding::int32:
      return put<std::int32_t>(elements, index, std::nearbyint(saturated<std::int32_t>(value)));
  }
}

}  // namespace gemmcast::measure
