// The microkernels that follow a block's entries.

#ifndef KERAS_GDL_CPU_SPLINE_VECTOR_ENTRIES_H_
#define KERAS_GDL_CPU_SPLINE_VECTOR_ENTRIES_H_

#include <algorithm>

#include "custom_ops/cpu/spline/microkernels.h"
#include "custom_ops/cpu/spline/vectors.h"

namespace keras_gdl::cpu {
namespace {

// Zeroes the values that another edge has won, NaN included.
template <typename T>
Vector<T> load_won(const T* from, int winners, int32_t edge) {
  const auto won = load_as<Integers<T>>(from + winners) == Integer<T>(edge);
  return won ? load(from) : Vector<T>{};
}

// With few registers, half a slice at a time: looking up a row costs as much as adding
// a vector or two of it.
constexpr int kGatheredVectors = 4;

template <int Vectors, bool Masked, typename T>
[[gnu::noinline]] void gather_group(const Block<T>& block, const Neighbours<T> from,
                                    int64_t column, T* panel) {
  constexpr int kHeight = Vectors > kMaxVectors ? kSliceRows / 2 : kSliceRows;
  const int slices = int(divide_up(block.rows, kSliceRows));
  for (int64_t slice = 0, first = 0; slice < slices; ++slice) {
    const int64_t entries = block.lengths[slice] * kSliceRows;
    for (int part = 0; part < kSliceRows; part += kHeight) {
      Vector<T> sums[kHeight][Vectors];
      KERAS_GDL_UNROLL for (int r = 0; r < kHeight; ++r) {
        KERAS_GDL_UNROLL for (int v = 0; v < Vectors; ++v) sums[r][v] = Vector<T>{};
      }
      const T* weights = block.weights + first + part;
      const uint16_t *slots = block.slots + first + part, *end = slots + entries;
      do {
        KERAS_GDL_UNROLL for (int r = 0; r < kHeight; ++r) {
          const T* row = opaque(from.rows[slots[r]] + column);
          KERAS_GDL_UNROLL for (int v = 0; v < Vectors; ++v) {
            const T* at = row + v * kLanes<T>;
            sums[r][v] +=
                weights[r] *
                (Masked ? load_won(at, from.winners, from.edges[slots[r]]) : load(at));
          }
        }
        weights += kSliceRows;
      } while ((slots += kSliceRows) != end);
      KERAS_GDL_UNROLL for (int r = 0; r < kHeight; ++r, panel += kPanel<T>) {
        KERAS_GDL_UNROLL for (int v = 0; v < Vectors; ++v) {
          store(panel + v * kLanes<T>, sums[r][v]);
        }
      }
    }
    first += entries;
  }
}

template <typename T>
void gather(const Block<T>& block, const Neighbours<T>& from, Range columns, T* panel) {
  for_column_groups<T, kGatheredVectors>(columns.size(), [&](int at, auto vectors) {
    const auto group =
        from.winners ? gather_group<vectors, true, T> : gather_group<vectors, false, T>;
    group(block, from, columns.first + at, panel + at);
  });
}

// Calls visit(row, slot, weight) for each entry, and for some of the padding.
template <typename T, typename Visit>
void for_each_entry(const Block<T>& block, const Visit& visit) {
  int entry = 0;
  for (int first = 0; first < block.rows; first += kSliceRows) {
    const int rows = std::min(kSliceRows, block.rows - first);
    for (int step = block.lengths[first / kSliceRows]; step > 0; --step) {
      for (int r = 0; r < rows; ++r) {
        visit(first + r, block.slots[entry + r], block.weights[entry + r]);
      }
      entry += kSliceRows;
    }
  }
}

template <typename T>
void scatter(const Block<T>& block, const T* from, int columns, int stride, T* to) {
  for_column_groups<T>(columns, [&](int column, auto vectors) {
    for_each_entry(block, [=](int row, int slot, T weight) {
      const T* product = from + row * stride + column;
      T* message = to + slot * stride + column;
      for (int c = 0; c < vectors * kLanes<T>; c += kLanes<T>) {
        store(message + c, load(message + c) + weight * load(product + c));
      }
    });
  });
}

template <typename T>
void dot(const Block<T>& block, const T* from, int stride, const Neighbours<T>& with,
         Range columns, int terms, T* by_term) {
  for_each_entry(block, [=](int row, int slot, T term) {
    const T *left = from + row * stride, *right = with.rows[slot] + columns.first;
    Vector<T> sum{};
    for (int c = 0; c < columns.size(); c += kLanes<T>) {
      sum += load(left + c) * (with.winners
                                   ? load_won(right + c, with.winners, with.edges[slot])
                                   : load(right + c));
    }
    by_term[slot * terms + int(term)] += sum_of_lanes<T>(sum);
  });
}

}  // namespace

}  // namespace keras_gdl::cpu

#endif  // KERAS_GDL_CPU_SPLINE_VECTOR_ENTRIES_H_
