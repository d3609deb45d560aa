// Runs the ops on TensorFlow's stream. The CPU library defines them, and loads first.

#include "custom_ops/cuda/spline_conv.h"
#include "custom_ops/tensorflow/spline_conv_kernels.h"
#include "xla/stream_executor/stream.h"

namespace keras_gdl {
namespace {

// The scratch is freed with the Device. TensorFlow may hand it out again while the
// kernels are still queued, but only to later work on the same stream.
gpu::Device device_of(OpKernelContext* context) {
  return {context->op_device_context()->stream()->platform_specific_handle().stream,
          [context, scratch = std::vector<Tensor>()](size_t bytes) mutable {
            throw_if_error(context->allocate_temp(tensorflow::DT_INT8,
                                                  TensorShape({int64_t(bytes)}),
                                                  &scratch.emplace_back()));
            return scratch.back().data();
          }};
}

template <typename T>
void require_nothing(const Finish<T>& finish) {
  require(
      !finish.root_kernel && !finish.bias && finish.activation == Activation::kLinear,
      "The CUDA op applies no root term, bias or activation.");
}

// The CUDA kernels order the edges themselves, and take no plan.
struct GpuBackend {
  template <typename T>
  static void forward(OpKernelContext* context, const Convolution<T>& conv,
                      const Finish<T>& finish, const Output<T>& output,
                      cpu::PlanBytes) {
    require_nothing(finish);
    gpu::forward(conv, output, device_of(context));
  }

  template <typename T>
  static void backward(OpKernelContext* context, const Convolution<T>& conv,
                       const Finish<T>& finish, const Gradients<T>& gradients,
                       cpu::PlanBytes) {
    require_nothing(finish);
    gpu::backward(conv, gradients, device_of(context));
  }
};

KERAS_GDL_REGISTER_KERNELS(tensorflow::DEVICE_GPU, GpuBackend, float);
KERAS_GDL_REGISTER_KERNELS(tensorflow::DEVICE_GPU, GpuBackend, double);

}  // namespace
}  // namespace keras_gdl
