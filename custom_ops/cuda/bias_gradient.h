// The gradient for the bias: the sum of a table's rows, in rounds that each leave one
// row for every 64.

#ifndef KERAS_GDL_CUDA_BIAS_GRADIENT_H_
#define KERAS_GDL_CUDA_BIAS_GRADIENT_H_

#include "custom_ops/cuda/tables.h"

namespace keras_gdl::gpu {

constexpr int kRowsOfARound = 64;

template <typename T>
T* allocate_rounds(const Device& device, int64_t rows, int columns) {
  int64_t total = 0;
  while (rows > kRowsOfARound) total += rows = divide_up(rows, kRowsOfARound);
  return allocate<T>(device, total * round_up(columns, kQuad));
}

template <typename T>
void add_bias_gradient(const Device& device, const Table<T>& table, int64_t rows,
                       T* rounds, T* gradient) {
  const int64_t left = divide_up(rows, kRowsOfARound);
  const Table<T> sums = Table<T>::over(rounds, 1, table.columns);
  for_each(device, left * table.columns, [=] __device__(int64_t index) {
    const int64_t first = index / table.columns;
    const int column = int(index % table.columns);
    T sum = 0;
#pragma unroll 8
    for (int64_t row = first; row < rows; row += left) sum += table.at(row, column);
    if (left == 1) {
      gradient[column] += sum;
    } else {
      sums.at(first, column) = sum;
    }
  });
  if (left <= 1) return;
  add_bias_gradient(device, sums, left, rounds + left * sums.stride, gradient);
}

}  // namespace keras_gdl::gpu

#endif  // KERAS_GDL_CUDA_BIAS_GRADIENT_H_
