// Holds the CUDA kernels to the CPU's, before a process first relies on them.

#ifndef KERAS_GDL_ONNXRUNTIME_CUDA_SELF_CHECK_H_
#define KERAS_GDL_ONNXRUNTIME_CUDA_SELF_CHECK_H_

#include "custom_ops/cuda/spline_conv.h"

namespace keras_gdl::ort {

// The wanted product, or with a warning the scalar one if the GPU of that number gets
// it wrong. Throws std::runtime_error if that fails too. Checks each only once.
gpu::Product trusted_product(gpu::Product wanted, int number,
                             const gpu::Device& device);

}  // namespace keras_gdl::ort

#endif  // KERAS_GDL_ONNXRUNTIME_CUDA_SELF_CHECK_H_
