// Runs the ops on TensorFlow's stream. The CPU library defines them, and loads first.

#include "custom_ops/tensorflow/gpu_backend.h"
#include "xla/stream_executor/stream.h"

namespace keras_gdl {
namespace {

class ComputeStream {
 public:
  explicit ComputeStream(OpKernelContext* context)
      : stream_(context->op_device_context()->stream()) {}

  void* stream() const { return stream_->platform_specific_handle().stream; }

 private:
  stream_executor::Stream* stream_;
};

template <typename T>
using Plan = GpuPlanKernel<ComputeStream, T>;

KERAS_GDL_REGISTER_GPU_KERNELS(Device(tensorflow::DEVICE_GPU), Plan,
                               GpuBackend<ComputeStream>);

}  // namespace
}  // namespace keras_gdl
