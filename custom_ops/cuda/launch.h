// Starts kernels. A kernel is a struct that holds its arguments, declares its shared
// memory as `Shared`, and does one job in `operator()(job, shared)`. A job is a block.

#ifndef KERAS_GDL_CUDA_LAUNCH_H_
#define KERAS_GDL_CUDA_LAUNCH_H_

#include <cuda_runtime.h>

#include <algorithm>
#include <cstdint>

#include "custom_ops/cuda/spline_conv.h"
#include "custom_ops/cuda/status.h"

namespace keras_gdl::gpu {

constexpr int kLanes = 32;
constexpr int kWarps = 4;
constexpr int kThreads = kWarps * kLanes;

__device__ inline int this_thread() { return threadIdx.x; }
__device__ inline int this_warp() { return threadIdx.x / kLanes; }
__device__ inline int this_lane() { return threadIdx.x % kLanes; }

__host__ __device__ constexpr int64_t divide_up(int64_t total, int64_t part) {
  return (total + part - 1) / part;
}

__host__ __device__ constexpr int64_t round_up(int64_t total, int64_t part) {
  return divide_up(total, part) * part;
}

struct Division {
  int64_t quotient;
  int remainder;
};

// A GPU divides in software, and takes several times as long for 64 bits.
__device__ inline Division divide(int64_t total, int part) {
  const int64_t quotient =
      total >> 32 ? total / part : int64_t(uint32_t(total) / uint32_t(part));
  return {quotient, int(total - quotient * part)};
}

extern __shared__ __align__(128) unsigned char shared_memory[];

// Without a least number of blocks, the assembler spills registers to fit more of them.
template <typename Kernel>
__global__ void __launch_bounds__(kThreads, 1)
    run(const __grid_constant__ Kernel kernel, int64_t first_job) {
  kernel(first_job + blockIdx.x,
         *reinterpret_cast<typename Kernel::Shared*>(shared_memory));
}

inline cudaStream_t stream_of(const Device& device) {
  return static_cast<cudaStream_t>(device.stream);
}

template <typename Kernel>
void launch(const Device& device, int64_t jobs, const Kernel& kernel) {
  static_assert(sizeof(typename Kernel::Shared) <= 48 * 1024, "What every GPU grants");
  constexpr int64_t kMaxBlocks = INT32_MAX;
  for (int64_t first_job = 0; first_job < jobs; first_job += kMaxBlocks) {
    cudaLaunchConfig_t config{};
    config.gridDim = dim3(unsigned(std::min(jobs - first_job, kMaxBlocks)));
    config.blockDim = dim3(kThreads);
    config.dynamicSmemBytes = sizeof(typename Kernel::Shared);
    config.stream = stream_of(device);
    check(cudaLaunchKernelEx(&config, run<Kernel>, kernel, first_job));
  }
}

template <typename Body>
struct ForEach {
  struct Shared {};
  int64_t count;
  Body body;

  __device__ void operator()(int64_t job, Shared&) const {
    const int64_t index = job * kThreads + this_thread();
    if (index < count) body(index);
  }
};

// Calls body(index) on a thread of its own for each index below `count`.
template <typename Body>
void for_each(const Device& device, int64_t count, const Body& body) {
  launch(device, divide_up(count, kThreads), ForEach<Body>{count, body});
}

template <typename Value>
Value* allocate(const Device& device, int64_t count) {
  if (count == 0) return nullptr;
  return static_cast<Value*>(device.allocate(count * sizeof(Value)));
}

// Sets each byte of an array, unless it is null.
template <typename Value>
void fill_bytes(const Device& device, Value* values, int64_t count, int byte) {
  if (!values || count == 0) return;
  check(cudaMemsetAsync(values, byte, count * sizeof(Value), stream_of(device)));
}

}  // namespace keras_gdl::gpu

#endif  // KERAS_GDL_CUDA_LAUNCH_H_
