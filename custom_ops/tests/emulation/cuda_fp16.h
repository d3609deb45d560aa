// float16. A float is rounded to the nearest, and a tie to the even one.

#ifndef KERAS_GDL_TESTS_EMULATION_CUDA_FP16_H_
#define KERAS_GDL_TESTS_EMULATION_CUDA_FP16_H_

#include <cstdint>

struct __half {
  __half() = default;
  explicit __half(float value);
  explicit operator float() const;

 private:
  uint16_t bits_;
};

#endif  // KERAS_GDL_TESTS_EMULATION_CUDA_FP16_H_
