// Bare multiply-adds on the widest vectors, with nothing to load or store.

#include <cstdint>

#include "custom_ops/cpu/spline/vectors.h"

using namespace keras_gdl::cpu;

// Enough independent sums to hide the latency, and few enough for the registers.
constexpr int kSums = 12;

// Does about this many floating-point operations. The result keeps them from vanishing.
extern "C" float multiply_add(int64_t operations, float factor, float term) {
  Vector<float> sums[kSums];
  KERAS_GDL_UNROLL for (int i = 0; i < kSums; ++i) sums[i] = Vector<float>{} + float(i);
  for (int64_t left = operations / (2 * kSums * kLanes<float>); left > 0; --left) {
    KERAS_GDL_UNROLL for (int i = 0; i < kSums; ++i) sums[i] = sums[i] * factor + term;
  }
  KERAS_GDL_UNROLL for (int i = 1; i < kSums; ++i) sums[0] += sums[i];
  float total = 0;
  for (int lane = 0; lane < kLanes<float>; ++lane) total += sums[0][lane];
  return total;
}
