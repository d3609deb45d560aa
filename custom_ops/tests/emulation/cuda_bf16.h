// bfloat16. A float is rounded to the nearest, and a tie to the even one.

#ifndef KERAS_GDL_TESTS_EMULATION_CUDA_BF16_H_
#define KERAS_GDL_TESTS_EMULATION_CUDA_BF16_H_

#include <cstdint>

struct __nv_bfloat16 {
  __nv_bfloat16() = default;
  explicit __nv_bfloat16(float value);
  explicit operator float() const;

 private:
  uint16_t bits_;
};

#endif  // KERAS_GDL_TESTS_EMULATION_CUDA_BF16_H_
