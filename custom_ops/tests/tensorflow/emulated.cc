// Puts the GPU's adapter and the emulated CUDA kernels in the place of the CPU's.

#include <cuda_runtime.h>

#include <mutex>

#include "custom_ops/tensorflow/gpu_backend.h"

namespace keras_gdl {
namespace {

// The emulator serves one caller at a time.
class EmulatedStream {
 public:
  explicit EmulatedStream(OpKernelContext*) { cudaStreamCreate(&stream_); }
  ~EmulatedStream() { cudaStreamDestroy(stream_); }

  void* stream() const { return stream_; }

 private:
  static inline std::mutex mutex_;
  const std::lock_guard<std::mutex> lock_{mutex_};
  cudaStream_t stream_;
};

template <typename T>
using Plan = GpuPlanKernel<EmulatedStream, T>;

KERAS_GDL_REGISTER_GPU_KERNELS(Device(tensorflow::DEVICE_CPU).Priority(1), Plan,
                               GpuBackend<EmulatedStream>);

}  // namespace
}  // namespace keras_gdl
