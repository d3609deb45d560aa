// The conversions between float and the narrow formats.

#include <cuda_bf16.h>
#include <cuda_fp16.h>
#include <mma.h>

#include <cmath>
#include <cstring>

namespace {

uint32_t bits_of(float value) {
  uint32_t bits;
  std::memcpy(&bits, &value, sizeof(bits));
  return bits;
}

float from_bits(uint32_t bits) {
  float value;
  std::memcpy(&value, &bits, sizeof(bits));
  return value;
}

// Drops the lowest bits. A carry moves on into the exponent, as it should.
uint32_t round_to_even(uint32_t bits, int dropped) {
  return (bits + (1u << (dropped - 1)) - 1 + (bits >> dropped & 1)) >> dropped;
}

constexpr uint16_t kNaN = 0x7fff, kHalfInfinity = 0x7c00;
constexpr uint32_t kBetweenBiases = (127 - 15) << 23;

}  // namespace

__half::__half(float value) {
  const float size = std::fabs(value);
  bits_ = std::isnan(size)  ? kNaN
          : size >= 0x1p16f ? kHalfInfinity
          : size < 0x1p-14f ? uint16_t(std::lrint(size * 0x1p24f))
                            : round_to_even(bits_of(size) - kBetweenBiases, 13);
  bits_ |= std::signbit(value) << 15;
}

__half::operator float() const {
  const uint32_t size = bits_ & 0x7fff;
  const float value = size > kHalfInfinity    ? NAN
                      : size == kHalfInfinity ? INFINITY
                      : size < 0x400 ? size * 0x1p-24f
                                     : from_bits((size << 13) + kBetweenBiases);
  return bits_ >> 15 ? -value : value;
}

__nv_bfloat16::__nv_bfloat16(float value)
    : bits_(std::isnan(value) ? kNaN : round_to_even(bits_of(value), 16)) {}

__nv_bfloat16::operator float() const { return from_bits(uint32_t(bits_) << 16); }

float emulation::truncate_to_tf32(float value) {
  return from_bits(bits_of(value) & ~0x1fffu);
}

// A tie goes away from zero.
float nvcuda::wmma::__float_to_tf32(float value) {
  if (std::isnan(value)) return NAN;
  return emulation::truncate_to_tf32(from_bits(bits_of(value) + 0x1000));
}
