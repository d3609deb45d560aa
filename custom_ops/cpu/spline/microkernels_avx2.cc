#ifdef __x86_64__

#include "custom_ops/cpu/spline/vector_kernels.h"

constexpr keras_gdl::cpu::VectorWidth keras_gdl::cpu::kAvx2 = this_width("AVX2");

#endif
