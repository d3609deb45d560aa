// Stands in for CUB's sort, with its documented behaviour: stable, on the given bits.

#ifndef KERAS_GDL_TESTS_EMULATION_DEVICE_RADIX_SORT_CUH_
#define KERAS_GDL_TESTS_EMULATION_DEVICE_RADIX_SORT_CUH_

#include <cuda_runtime.h>

#include <algorithm>
#include <numeric>
#include <vector>

namespace cub {

template <typename T>
struct DoubleBuffer {
  DoubleBuffer(T* current, T* alternate) : current(current), alternate(alternate) {}
  T* Current() { return current; }

  T *current, *alternate;
};

struct DeviceRadixSort {
  template <typename Key, typename Value>
  static cudaError_t SortPairs(void* scratch, size_t& bytes, DoubleBuffer<Key>& keys,
                               DoubleBuffer<Value>& values, int count, int begin_bit,
                               int end_bit, cudaStream_t) {
    if (!scratch) {
      bytes = 1;
      return cudaSuccess;
    }
    const auto digits = [&](int i) {
      return keys.current[i] % (uint64_t(1) << end_bit) >> begin_bit;
    };
    // One pass counts the keys' digits, and one for each 8 bits moves keys and values.
    const int passes = (end_bit - begin_bit + 7) / 8;
    emulation::counts.cub_bytes +=
        count * (sizeof(Key) + passes * (sizeof(Key) + sizeof(Value)));
    // Beyond one block's tile, it clears its counters, counts, scans, and then clears
    // and sweeps in each pass.
    emulation::counts.launches += count <= 4096 ? 1 : 3 + 2 * passes;
    std::vector<int> order(count);
    std::iota(order.begin(), order.end(), 0);
    emulation::on_device([&] {
      std::stable_sort(order.begin(), order.end(),
                       [&](int a, int b) { return digits(a) < digits(b); });
      for (int i = 0; i < count; ++i) {
        keys.alternate[i] = keys.current[order[i]];
        values.alternate[i] = values.current[order[i]];
      }
      // The sort may leave anything in the other buffers.
      std::fill_n(keys.current, count, Key(-1));
      std::fill_n(values.current, count, Value(-1));
    });
    std::swap(keys.current, keys.alternate);
    std::swap(values.current, values.alternate);
    return cudaSuccess;
  }
};

}  // namespace cub

#endif  // KERAS_GDL_TESTS_EMULATION_DEVICE_RADIX_SORT_CUH_
