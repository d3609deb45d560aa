// Sorts lists of up to a given length, with CUB, and cuts them into segments.

#ifndef KERAS_GDL_CUDA_SORTER_H_
#define KERAS_GDL_CUDA_SORTER_H_

#include <cub/device/device_radix_sort.cuh>

#include "custom_ops/cuda/prefix_sums.h"
#include "custom_ops/cuda/segments.h"

namespace keras_gdl::gpu {

struct Keyed {
  uint32_t* keys;
  int32_t* values;
};

// Each call reuses the memory of the one before.
class Sorter {
 public:
  Sorter(const Device& device, int capacity)
      : device_(device),
        input_(make_list(capacity)),
        spare_(make_list(capacity)),
        totals_(allocate_totals(device, capacity)) {}

  // For the caller to fill.
  Keyed input() const { return input_; }

  // Stable. All keys must be below `num_keys`.
  Keyed sort(int count, int num_keys) {
    int bits = 0;
    while ((int64_t(1) << bits) < num_keys) ++bits;
    if (bits == 0) return input_;
    cub::DoubleBuffer<uint32_t> keys(input_.keys, spare_.keys);
    cub::DoubleBuffer<int32_t> values(input_.values, spare_.values);
    size_t bytes = 0;
    const auto run = [&](void* scratch) {
      check(cub::DeviceRadixSort::SortPairs(scratch, bytes, keys, values, count, 0,
                                            bits, stream_of(device_)));
    };
    run(nullptr);  // Only sets `bytes`.
    if (!scratch_ || bytes > scratch_bytes_) {
      scratch_bytes_ = std::max<size_t>(bytes, 1);
      scratch_ = device_.allocate(scratch_bytes_);
    }
    run(scratch_);
    return {keys.Current(), values.Current()};
  }

  void accumulate(int32_t* values, int count) const {
    gpu::accumulate(device_, values, count, totals_);
  }

  // Cuts wherever key_of(item) changes, and keeps its low 32 bits as the key. `items`
  // points to their number, or is null for the most. Leaves each item's segment in
  // `numbers`, counted from 1.
  template <typename KeyOf>
  void cut(const Segments& segments, const int32_t* items, int32_t* numbers,
           KeyOf key_of) {
    const int most = segments.max_items;
    for_each(device_, most, [=] __device__(int64_t item) {
      const int count = items ? *items : most;
      numbers[item] = item < count && (item == 0 || key_of(item) != key_of(item - 1));
    });
    accumulate(numbers, most);
    for_each(device_, most, [=] __device__(int64_t item) {
      const int count = items ? *items : most, number = numbers[item];
      if (item % kWindow == 0 && item + kWindow <= most) {
        segments.is_whole[item / kWindow] =
            item + kWindow <= count && numbers[item + kWindow - 1] == number;
      }
      if (item >= count) return;
      if (item == 0 || numbers[item - 1] != number) {
        segments.starts[number - 1] = int32_t(item);
        segments.keys[number - 1] = int32_t(key_of(item));
      }
      if (item == count - 1) {
        segments.starts[number] = count;
        *segments.count = number;
      }
    });
  }

 private:
  Keyed make_list(int size) const {
    return {allocate<uint32_t>(device_, size), allocate<int32_t>(device_, size)};
  }

  const Device& device_;
  Keyed input_, spare_;
  int32_t* totals_;
  void* scratch_ = nullptr;
  size_t scratch_bytes_ = 0;
};

}  // namespace keras_gdl::gpu

#endif  // KERAS_GDL_CUDA_SORTER_H_
