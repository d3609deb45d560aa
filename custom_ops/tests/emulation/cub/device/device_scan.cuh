// Stands in for CUB's prefix sum, which may work in place.

#ifndef KERAS_GDL_TESTS_EMULATION_DEVICE_SCAN_CUH_
#define KERAS_GDL_TESTS_EMULATION_DEVICE_SCAN_CUH_

#include <cuda_runtime.h>

#include <numeric>

namespace cub {

struct DeviceScan {
  template <typename Value>
  static cudaError_t InclusiveSum(void* scratch, size_t& bytes, const Value* from,
                                  Value* to, int count, cudaStream_t) {
    if (!scratch) {
      bytes = 1;
      return cudaSuccess;
    }
    emulation::counts.cub_bytes += count * sizeof(Value);
    emulation::on_device([&] { std::partial_sum(from, from + count, to); });
    return cudaSuccess;
  }
};

}  // namespace cub

#endif  // KERAS_GDL_TESTS_EMULATION_DEVICE_SCAN_CUH_
