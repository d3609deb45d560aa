// The CUDA provider's stream, memory and options.

#ifndef KERAS_GDL_ONNXRUNTIME_CUDA_PROVIDER_H_
#define KERAS_GDL_ONNXRUNTIME_CUDA_PROVIDER_H_

#include <memory>

#include "custom_ops/cuda/spline_conv.h"
#include "custom_ops/onnxruntime/node.h"

namespace keras_gdl::ort {

class Provider {
 public:
  explicit Provider(const Setup& setup) {
    OrtAllocator* allocator;
    check(KernelInfoGetAllocator(setup.info(), kDefaultMemory, &allocator));
    allocator_.reset(allocator, ReleaseAllocator);
    check(AllocatorGetInfo(allocator, &memory_));
  }

  // The scratch is freed with the Device, while the kernels may still be queued. The
  // provider ties a scratch buffer to its stream, so no other run gets it too early.
  gpu::Device device(const Run& run) const {
    void* stream;
    check(KernelContext_GetGPUComputeStream(run.context(), &stream));
    using Blocks = std::vector<std::shared_ptr<void>>;
    return {
        stream, [this, &run, blocks = Blocks()](size_t bytes) mutable {
          void* block = nullptr;
          check(KernelContext_GetScratchBuffer(run.context(), memory_, bytes, &block));
          if (!block) throw std::bad_alloc();
          blocks.emplace_back(block, [this](void* pointer) {
            ReleaseStatus(AllocatorFree(allocator_.get(), pointer));
          });
          return block;
        }};
  }

  // kDeviceId or kUseTf32.
  static int option(const Run& run, int which) {
    void* value;
    check(
        KernelContext_GetResource(run.context(), kCudaResourceVersion, which, &value));
    return int(reinterpret_cast<intptr_t>(value));
  }

 private:
  std::shared_ptr<OrtAllocator> allocator_;
  const OrtMemoryInfo* memory_;
};

}  // namespace keras_gdl::ort

#endif  // KERAS_GDL_ONNXRUNTIME_CUDA_PROVIDER_H_
