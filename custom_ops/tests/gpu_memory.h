// A stream and its memory, for the tests.

#ifndef KERAS_GDL_TESTS_GPU_MEMORY_H_
#define KERAS_GDL_TESTS_GPU_MEMORY_H_

#include <cuda_runtime.h>

#include <map>
#include <memory>
#include <vector>

#include "custom_ops/cuda/spline_conv.h"
#include "custom_ops/cuda/status.h"

namespace keras_gdl::tests {

class GpuMemory {
 public:
  GpuMemory() { gpu::check(cudaStreamCreate(&stream_)); }
  GpuMemory(const GpuMemory&) = delete;
  ~GpuMemory() { cudaStreamDestroy(stream_); }

  void wait() { gpu::check(cudaStreamSynchronize(stream_)); }

  // All bits are set, which makes NaN, and an index out of range.
  template <typename Value>
  Value* allocate(int64_t size) {
    if (size == 0) return nullptr;
    void* memory;
    gpu::check(cudaMalloc(&memory, size * sizeof(Value)));
    blocks_.emplace_back(memory, cudaFree);
    // A memset would count among the kernels' launches.
    const std::vector<char> ones(size * sizeof(Value), char(0xff));
    gpu::check(cudaMemcpyAsync(memory, ones.data(), ones.size(), cudaMemcpyHostToDevice,
                               stream_));
    return static_cast<Value*>(memory);
  }

  template <typename Stored, typename Value>
  Stored* upload(const Value* values, int64_t size) {
    if (!values || size == 0) return nullptr;
    const std::vector<Stored> converted(values, values + size);
    Stored* memory = allocate<Stored>(size);
    // From pageable memory, the copy has left the host's array when it returns.
    gpu::check(cudaMemcpyAsync(memory, converted.data(), size * sizeof(Stored),
                               cudaMemcpyHostToDevice, stream_));
    return memory;
  }

  template <typename Stored, typename Value>
  void download(const Stored* memory, Value* values, int64_t size) {
    if (size == 0) return;
    std::vector<Stored> stored(size);
    gpu::check(cudaMemcpyAsync(stored.data(), memory, size * sizeof(Stored),
                               cudaMemcpyDeviceToHost, stream_));
    wait();
    for (int64_t i = 0; i < size; ++i) values[i] = Value(stored[i]);
  }

  // For one call. It gets blocks of earlier calls where they have the very size, so
  // that a benchmark doesn't time cudaMalloc, and a sanitizer knows the true bounds.
  gpu::Device device(const gpu::Limits& limits) {
    return {stream_,
            [this, taken = std::map<size_t, size_t>(),
             total = size_t(0)](size_t bytes) mutable {
              scratch_bytes_ = std::max(scratch_bytes_, total += bytes);
              std::vector<void*>& blocks = scratch_[bytes];
              if (taken[bytes] == blocks.size())
                blocks.push_back(allocate<char>(bytes));
              return blocks[taken[bytes]++];
            },
            limits};
  }

  // The most that one call has taken.
  size_t scratch_bytes() const { return scratch_bytes_; }

 private:
  cudaStream_t stream_;
  std::vector<std::shared_ptr<void>> blocks_;
  std::map<size_t, std::vector<void*>> scratch_;  // By size.
  size_t scratch_bytes_ = 0;
};

}  // namespace keras_gdl::tests

#endif  // KERAS_GDL_TESTS_GPU_MEMORY_H_
