// Vectors of 16 bytes, which every processor has. These kernels wait for memory, so
// wider ones would gain little.

#ifndef KERAS_GDL_CPU_LANES_H_
#define KERAS_GDL_CPU_LANES_H_

#include <cstdint>
#include <cstring>
#include <type_traits>

namespace keras_gdl::graph {

// The integer of a float's size.
template <typename T>
using Bits = std::conditional_t<sizeof(T) == 4, int32_t, int64_t>;

template <typename T, int kCount>
struct LanesOf {
  typedef T Type __attribute__((vector_size(kCount * sizeof(T))));
};

template <typename T, int kCount>
using Lanes = typename LanesOf<T, kCount>::Type;

template <typename To, typename T>
To load(const T* from) {
  To value;
  std::memcpy(&value, from, sizeof value);
  return value;
}

template <typename T, typename From>
void store(T* to, From value) {
  std::memcpy(to, &value, sizeof value);
}

// A block of a row's columns that stays in registers.
template <typename T, int kVectors_, int kLanes_>
struct Block {
  static constexpr int kVectors = kVectors_, kLanes = kLanes_;
  using Vector = Lanes<T, kLanes>;
};

// Calls `work(block, first column)` for blocks that cover a row, the widest first.
template <typename T, int kVectors, int kLanes = 16 / sizeof(T), typename Work>
void for_blocks(int64_t width, const Work& work, int64_t first = 0) {
  for (; first + kVectors * kLanes <= width; first += kVectors * kLanes) {
    work(Block<T, kVectors, kLanes>(), first);
  }
  if constexpr (kVectors * kLanes > 1) {
    if (first < width)
      for_blocks<T, 1, (kVectors > 1 ? kLanes : 1)>(width, work, first);
  }
}

}  // namespace keras_gdl::graph

#endif  // KERAS_GDL_CPU_LANES_H_
