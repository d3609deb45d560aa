// Scratch arrays of features. Whatever the caller's types and sizes, they hold T, as
// [nodes or pairs, signals, channels rounded up to 4]. So one thread moves 4 channels,
// and one look at the plan serves all signals.

#ifndef KERAS_GDL_CUDA_TABLES_H_
#define KERAS_GDL_CUDA_TABLES_H_

#include "custom_ops/cuda/launch.h"

namespace keras_gdl::gpu {

constexpr int kQuad = 4;

template <typename T>
struct alignas(16) Quad {
  T values[kQuad];

  __device__ void merge(const Quad& other, T weight = 1) {
#pragma unroll
    for (int i = 0; i < kQuad; ++i) values[i] += weight * other.values[i];
  }
};

// A *row* is one signal of one owner. A *lane* is one quad of one of an owner's rows.
template <typename T>
struct Table {
  T* values;
  int signals;
  int columns;
  int stride;

  static Table over(T* values, int signals, int columns) {
    return {values, signals, columns, int(round_up(columns, kQuad))};
  }

  // Some of the columns. `first` is a multiple of 4.
  Table band(int first, int width) const {
    return {values ? values + first : nullptr, signals,
            std::min(width, columns - first), stride};
  }

  int64_t size(int owners) const { return int64_t(owners) * signals * stride; }
  __host__ __device__ int quads() const { return int(divide_up(columns, kQuad)); }
  __host__ __device__ int lanes() const { return signals * quads(); }

  __device__ T& at(int64_t row, int column) const {
    return values[row * stride + column];
  }
  __device__ Quad<T>& quad(int owner, int lane) const {
    const int64_t row = int64_t(owner) * signals + lane / quads();
    return reinterpret_cast<Quad<T>&>(at(row, lane % quads() * kQuad));
  }
};

// Calls visit(index in a caller's [signals, owners, columns], row, column) for all of a
// table's values. The index of a padded column is -1.
template <typename T, typename Visit>
void for_each_value(const Device& device, const Table<T>& table, int owners,
                    const Visit& visit) {
  for_each(device, table.size(owners), [=] __device__(int64_t index) {
    const auto [row, column] = divide(index, table.stride);
    const auto [owner, signal] =
        table.signals == 1 ? Division{row, 0} : divide(row, table.signals);
    const int64_t theirs = int64_t(signal) * owners + owner;
    visit(column < table.columns ? theirs * table.columns + column : -1, row, column);
  });
}

// From a caller's array, with `padding` in the padded columns.
template <typename T>
void read_table(const Device& device, const T* from, int owners, const Table<T>& table,
                T padding) {
  for_each_value(device, table, owners, [=] __device__(int64_t at, int64_t row, int c) {
    table.at(row, c) = at < 0 ? padding : from[at];
  });
}

template <typename T, typename X>
void write_table(const Device& device, const Table<T>& table, int owners, X* to) {
  for_each_value(device, table, owners, [=] __device__(int64_t at, int64_t row, int c) {
    if (at >= 0) to[at] = X(table.at(row, c));
  });
}

}  // namespace keras_gdl::gpu

#endif  // KERAS_GDL_CUDA_TABLES_H_
