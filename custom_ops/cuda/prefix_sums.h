// Adds to each value all that come before it. CUB's kernel for this spills on sm_90.
//
// A block does so within its own stretch of the values, with 16 for each thread. The
// stretches' totals are then summed in the same way, and added.

#ifndef KERAS_GDL_CUDA_PREFIX_SUMS_H_
#define KERAS_GDL_CUDA_PREFIX_SUMS_H_

#include "custom_ops/cuda/launch.h"

namespace keras_gdl::gpu {

struct SumStretches {
  static constexpr int kShare = 16, kStretch = kShare * kThreads;

  struct Shared {
    int32_t totals[kThreads];
  };

  int32_t* values;
  int count;
  int32_t* totals;

  __device__ void operator()(int64_t job, Shared& shared) const {
    const int64_t first = job * kStretch + this_thread() * kShare;
    int32_t sums[kShare], sum = 0;
#pragma unroll
    for (int i = 0; i < kShare; ++i) {
      sums[i] = sum += first + i < count ? values[first + i] : 0;
    }
    shared.totals[this_thread()] = sum;
    __syncthreads();
    int32_t before = 0;
    for (int thread = 0; thread < this_thread(); ++thread)
      before += shared.totals[thread];
#pragma unroll
    for (int i = 0; i < kShare; ++i) {
      if (first + i < count) values[first + i] = before + sums[i];
    }
    if (this_thread() == kThreads - 1) totals[job] = before + sum;
  }
};

// The totals of up to three rounds, which is enough for any int.
inline int32_t* allocate_totals(const Device& device, int count) {
  return allocate<int32_t>(device, 2 * divide_up(count, SumStretches::kStretch) + 1);
}

inline void accumulate(const Device& device, int32_t* values, int count,
                       int32_t* totals) {
  constexpr int kStretch = SumStretches::kStretch;
  const int stretches = int(divide_up(count, kStretch));
  launch(device, stretches, SumStretches{values, count, totals});
  if (stretches <= 1) return;
  accumulate(device, totals, stretches, totals + stretches);
  for_each(device, count - kStretch, [=] __device__(int64_t index) {
    values[index + kStretch] += totals[index / kStretch];
  });
}

}  // namespace keras_gdl::gpu

#endif  // KERAS_GDL_CUDA_PREFIX_SUMS_H_
