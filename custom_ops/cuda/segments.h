// A list of items, cut into runs with equal keys, and reductions over those runs.
//
// One thread reduces one lane of one segment, in a fixed order. So that a hub doesn't
// keep it for long, other threads first reduce each *window* of consecutive items that
// lies wholly within one segment.

#ifndef KERAS_GDL_CUDA_SEGMENTS_H_
#define KERAS_GDL_CUDA_SEGMENTS_H_

#include "custom_ops/cuda/launch.h"

namespace keras_gdl::gpu {

constexpr int kWindow = 32;

// The host knows only the bounds. It starts threads for those, and the spare ones end.
struct Segments {
  int max_items;
  int max_count;
  int32_t* count;
  int32_t* starts;    // Each segment's first item, then the number of items.
  int32_t* keys;      // By segment.
  uint8_t* is_whole;  // By window.

  __host__ __device__ int windows() const { return max_items / kWindow; }
};

// Merges `Count` windows as a tree. In one chain, a hub's rounding errors would add up.
template <int Count, typename Partial>
__device__ Partial merge_windows(const Partial* first, int lanes) {
  if constexpr (Count == 1) {
    return *first;
  } else {
    constexpr int kBranch = Count / kWindow;
    Partial partial{};
#pragma unroll 1
    for (int i = 0; i < kWindow; ++i) {
      partial.merge(
          merge_windows<kBranch>(first + int64_t(i) * kBranch * lanes, lanes));
    }
    return partial;
  }
}

// `Reduction` has a type `Partial`, which starts empty and can merge() another;
// add(partial, item, lane); and store(partial, segment, key, lane).
// `scratch` must hold a Partial for each lane of each window.
template <typename Reduction>
void reduce(const Device& device, const Segments& segments, int lanes, void* scratch,
            const Reduction& reduction) {
  using Partial = typename Reduction::Partial;
  Partial* windows = static_cast<Partial*>(scratch);
  for_each(device, int64_t(segments.windows()) * lanes, [=] __device__(int64_t index) {
    const Division place = divide(index, lanes);
    const int window = int(place.quotient), lane = place.remainder;
    if (!segments.is_whole[window]) return;
    Partial partial{};
#pragma unroll 4
    for (int i = 0; i < kWindow; ++i)
      reduction.add(partial, window * kWindow + i, lane);
    windows[index] = partial;
  });
  for_each(device, int64_t(segments.max_count) * lanes, [=] __device__(int64_t index) {
    const Division place = divide(index, lanes);
    const int segment = int(place.quotient), lane = place.remainder;
    if (segment >= *segments.count) return;
    const int end = segments.starts[segment + 1];
    Partial partial{};
    for (int item = segments.starts[segment]; item < end;) {
      if (item % kWindow || end - item < kWindow) {
        reduction.add(partial, item++, lane);
        continue;
      }
      constexpr int kMany = kWindow * kWindow;
      const Partial* window = windows + int64_t(item / kWindow) * lanes + lane;
      const int left = (end - item) / kWindow;
      const int count = left >= kMany ? kMany : left >= kWindow ? kWindow : 1;
      partial.merge(count == kMany     ? merge_windows<kMany>(window, lanes)
                    : count == kWindow ? merge_windows<kWindow>(window, lanes)
                                       : *window);
      item += count * kWindow;
    }
    reduction.store(partial, segment, segments.keys[segment], lane);
  });
}

}  // namespace keras_gdl::gpu

#endif  // KERAS_GDL_CUDA_SEGMENTS_H_
