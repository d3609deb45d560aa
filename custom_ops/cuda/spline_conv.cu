#include "custom_ops/cuda/backward.h"
#include "custom_ops/cuda/forward.h"

namespace keras_gdl::gpu {

// A macro, because no template can instantiate another for the linker.
#define KERAS_GDL_INSTANTIATE(T, X)                                           \
  template void forward(const Layer<T, X>&, const Output<X>&, const Device&); \
  template void backward(const Layer<T, X>&, const Gradients<T, X>&, const Device&)

KERAS_GDL_INSTANTIATE(float, float);
KERAS_GDL_INSTANTIATE(float, __half);
KERAS_GDL_INSTANTIATE(float, __nv_bfloat16);
KERAS_GDL_INSTANTIATE(double, double);

}  // namespace keras_gdl::gpu
