// The part of CUDA that this project uses, on one CPU thread. With this folder on the
// include path, a host compiler builds the CUDA sources unchanged.
//
// Work is done as soon as it is queued. Each new stream takes the next of three orders
// for its blocks, warps and lanes: ascending, descending and shuffled.

#ifndef KERAS_GDL_TESTS_EMULATION_CUDA_RUNTIME_H_
#define KERAS_GDL_TESTS_EMULATION_CUDA_RUNTIME_H_

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <cstdlib>
#include <functional>
#include <string>

#define __host__
#define __device__
#define __global__
#define __shared__
#define __grid_constant__
#define __launch_bounds__(...)
#define __align__(bytes) __attribute__((aligned(bytes)))

struct dim3 {
  dim3(unsigned x = 1) : x(x) {}
  unsigned x;
};

enum cudaError_t { cudaSuccess, cudaErrorInvalidValue };
enum cudaMemcpyKind { cudaMemcpyHostToDevice, cudaMemcpyDeviceToHost };
using cudaStream_t = struct CUstream_st*;

struct cudaLaunchConfig_t {
  dim3 gridDim, blockDim;
  size_t dynamicSmemBytes;
  cudaStream_t stream;
};

struct cudaFuncAttributes {
  int ptxVersion;
};

namespace emulation {

constexpr int kLanes = 32;

// As 80 for compute capability 8.0. EMULATION_ARCHITECTURE sets it.
int architecture();

// With EMULATION_COUNTS set, a program prints these when it ends.
struct Counts {
  int64_t waits, launches;
  int64_t multiply_adds;  // On tensor cores.
  int64_t cub_bytes;      // That a radix sort has to read.
};
extern Counts counts;

// For the checks on first use. With EMULATION_FAULT=products, tensor cores double their
// sums. With EMULATION_FAULT=launches, kernels do nothing.
bool has_fault(const char* kind);

[[noreturn]] void fail(const std::string& message);

struct Site {
  const char* file;
  int line;

  static Site here(const char* file = __builtin_FILE(), int line = __builtin_LINE()) {
    return {file, line};
  }
};

// As "file.h:line".
std::string name(Site site);

// Both return once all threads of the block, or all lanes of the warp, have arrived. It
// is an error if some of them wait elsewhere, or have ended.
void barrier(Site site);
// Before that, `action` runs once, on the arguments of all lanes.
void as_warp(Site site, void* argument, void (*action)(void* const*, Site));

bool is_shared(const void* memory, size_t bytes);

cudaError_t launch(const cudaLaunchConfig_t& config,
                   const std::function<void()>& thread);

// Under AddressSanitizer, device memory can be touched only inside `work`.
void on_device(const std::function<void()>& work);

}  // namespace emulation

inline dim3 threadIdx, blockIdx;

using std::max;
using std::min;

inline void __trap() { emulation::fail("the kernel trapped"); }

// For integers alone, so that a floating-point atomic doesn't compile.
template <typename Integer>
Integer atomicAdd(Integer* address, Integer amount) {
  return __atomic_fetch_add(address, amount, __ATOMIC_RELAXED);
}

inline void atomicMax(int* address, int value) { *address = max(*address, value); }

inline void __syncthreads(emulation::Site site = emulation::Site::here()) {
  emulation::barrier(site);
}

template <typename... Parameters, typename... Arguments>
cudaError_t cudaLaunchKernelEx(const cudaLaunchConfig_t* config,
                               void (*kernel)(Parameters...),
                               Arguments&&... arguments) {
  return emulation::launch(*config, [&] { kernel(arguments...); });
}

inline cudaError_t cudaGetLastError() { return cudaSuccess; }
inline const char* cudaGetErrorString(cudaError_t) { return "invalid argument"; }

inline cudaError_t cudaStreamSynchronize(cudaStream_t) {
  ++emulation::counts.waits;
  return cudaSuccess;
}

template <typename Kernel>
cudaError_t cudaFuncGetAttributes(cudaFuncAttributes* attributes, Kernel*) {
  attributes->ptxVersion = emulation::architecture();
  return cudaSuccess;
}

cudaError_t cudaStreamCreate(cudaStream_t* stream);
cudaError_t cudaStreamDestroy(cudaStream_t stream);
cudaError_t cudaMalloc(void** memory, size_t bytes);
cudaError_t cudaFree(void* memory);
cudaError_t cudaMemsetAsync(void* to, int byte, size_t bytes, cudaStream_t stream);
cudaError_t cudaMemcpyAsync(void* to, const void* from, size_t bytes,
                            cudaMemcpyKind kind, cudaStream_t stream);

#endif  // KERAS_GDL_TESTS_EMULATION_CUDA_RUNTIME_H_
