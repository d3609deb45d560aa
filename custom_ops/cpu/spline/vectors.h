// Vectors of the width that this source is compiled for, by the compiler's extensions.
//
// Everything is in an unnamed namespace, so the linker never mixes up the widths.

#ifndef KERAS_GDL_CPU_SPLINE_VECTORS_H_
#define KERAS_GDL_CPU_SPLINE_VECTORS_H_

#include <cstdint>
#include <cstring>
#include <limits>
#include <type_traits>

namespace keras_gdl::cpu {
namespace {

#if defined(__AVX512F__)
constexpr int kVectorBytes = 64, kVectorRegisters = 32;
#elif defined(__AVX__)
constexpr int kVectorBytes = 32, kVectorRegisters = 16;
#elif defined(__aarch64__)
constexpr int kVectorBytes = 16, kVectorRegisters = 32;
#else
constexpr int kVectorBytes = 16, kVectorRegisters = 16;
#endif

template <typename T>
constexpr int kLanes = kVectorBytes / sizeof(T);

// Six rows of this many vectors leave registers for the operands.
constexpr int kMaxVectors = kVectorRegisters / 8;

template <typename T>
struct VectorTypes {
  using Integer = std::conditional_t<sizeof(T) == 4, int32_t, int64_t>;
  typedef T Values __attribute__((vector_size(kVectorBytes)));
  typedef Integer Integers __attribute__((vector_size(kVectorBytes)));
  typedef int32_t Indices __attribute__((vector_size(kLanes<T> * 4)));
};

template <typename T>
using Vector = typename VectorTypes<T>::Values;
template <typename T>
using Integer = typename VectorTypes<T>::Integer;
template <typename T>
using Integers = typename VectorTypes<T>::Integers;
template <typename T>
using Indices = typename VectorTypes<T>::Indices;

template <typename Value>
Value load_as(const void* from) {
  Value value;
  std::memcpy(&value, from, sizeof value);
  return value;
}

template <typename Value>
void store_as(void* to, Value value) {
  std::memcpy(to, &value, sizeof value);
}

template <typename T>
Vector<T> load(const T* from) {
  return load_as<Vector<T>>(from);
}

template <typename T>
void store(T* to, Vector<T> vector) {
  typedef T Unaligned __attribute__((vector_size(kVectorBytes), aligned(sizeof(T))));
  *reinterpret_cast<Unaligned*>(to) = vector;
}

// The first `count` lanes, or all. The others are zeros.
template <typename T>
Vector<T> load_some(const T* from, int count) {
  if (count >= kLanes<T>) return load(from);
  T lanes[kLanes<T>] = {};
  for (int lane = 0; lane < kLanes<T>; ++lane) {
    if (lane < count) lanes[lane] = from[lane];
  }
  return load(lanes);
}

template <typename T>
void store_some(T* to, Vector<T> vector, int count) {
  if (count >= kLanes<T>) return store(to, vector);
  T lanes[kLanes<T>];
  store(lanes, vector);
  for (int lane = 0; lane < kLanes<T>; ++lane) {
    if (lane < count) to[lane] = lanes[lane];
  }
}

// Adding this power of two rounds a smaller number to an integer.
template <typename T>
constexpr T kWhole = 1 / std::numeric_limits<T>::epsilon();

template <typename T>
Vector<T> floor(Vector<T> x) {
  const Vector<T> whole = Vector<T>{} + kWhole<T>, shift = x < 0 ? -whole : whole;
  const Vector<T> nearest = (x + shift) - shift;
  return (x < whole) & (x > -whole) ? (nearest > x ? nearest - 1 : nearest) : x;
}

// exp(x) - 1 for x <= 0, as 2^n * (exp(r) - 1) + (2^n - 1) with x = n * log(2) + r.
template <typename T>
Vector<T> expm1_of_negative(Vector<T> x) {
  constexpr int kMantissa = std::numeric_limits<T>::digits - 1;
  constexpr int kTerms = sizeof(T) == 4 ? 7 : 13;  // Of Taylor's series, to one ulp.
  x = x < T(-50) ? Vector<T>{} - T(50) : x;
  const Vector<T> shifted = x * T(1.4426950408889634) + T(1.5) * kWhole<T>;
  const Vector<T> n = shifted - T(1.5) * kWhole<T>, r = x - n * T(0.6931471805599453);
  Vector<T> series = Vector<T>{} + 1;
  for (int term = kTerms; term > 1; --term) series = 1 + series * (r * (T(1) / term));
  // The low bits of `shifted` hold n.
  const Integers<T> exponent =
      Integers<T>(shifted) - Integers<T>(Vector<T>{} + T(1.5) * kWhole<T>);
  const Integers<T> one = Integers<T>(Vector<T>{} + 1);
  const auto power = Vector<T>(one + exponent * (Integer<T>(1) << kMantissa));
  return power * (series * r) + (power - 1);
}

// Unrolls the next loop, so that the arrays which it indexes live in registers.
#define KERAS_GDL_UNROLL _Pragma("GCC unroll 16")

// For a lambda whose captures must stay in registers.
#define KERAS_GDL_INLINE __attribute__((always_inline))

template <typename T>
T sum_of_lanes(Vector<T> sum) {
  T lanes[kLanes<T>];
  store(lanes, sum);
  KERAS_GDL_UNROLL for (int half = kLanes<T> / 2; half > 0; half /= 2) {
    for (int lane = 0; lane < half; ++lane) lanes[lane] += lanes[lane + half];
  }
  return lanes[0];
}

// Hides where a pointer comes from. The compiler then reaches what lies near it by
// constant offsets, which take fewer instructions and registers than what it would
// choose.
template <typename Pointer>
[[gnu::always_inline]] inline Pointer opaque(Pointer pointer) {
  asm volatile("" : "+r"(pointer));
  return pointer;
}

// Cuts `columns` into groups of up to kMaxVectors vectors, and calls
// function(first column, vectors) with the latter as a compile-time constant.
template <typename T, int Vectors = kMaxVectors, typename Function>
void for_column_groups(int columns, const Function& function, int first = 0) {
  for (; columns - first > (Vectors - 1) * kLanes<T>; first += Vectors * kLanes<T>) {
    function(first, std::integral_constant<int, Vectors>());
  }
  if constexpr (Vectors > 1)
    for_column_groups<T, Vectors - 1>(columns, function, first);
}

}  // namespace

}  // namespace keras_gdl::cpu

#endif  // KERAS_GDL_CPU_SPLINE_VECTORS_H_
