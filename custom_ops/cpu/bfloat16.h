// Arrays of bfloat16, which is the upper half of a float.

#ifndef KERAS_GDL_CPU_BFLOAT16_H_
#define KERAS_GDL_CPU_BFLOAT16_H_

#include <cstdint>

#include "custom_ops/cpu/threads.h"

namespace keras_gdl::cpu {

void convert_bfloat16(const uint16_t* from, int64_t size, float* to,
                      const Threads& threads);
// It rounds to the nearest, and a tie to the even one. NaN stays NaN.
void convert_bfloat16(const float* from, int64_t size, uint16_t* to,
                      const Threads& threads);

}  // namespace keras_gdl::cpu

#endif  // KERAS_GDL_CPU_BFLOAT16_H_
