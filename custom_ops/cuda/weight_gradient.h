// gradient[point] += the sum over its rows of nodes[row]^T @ upstream[row].
//
// A group's first run adds to the gradient itself. Each further run fills a *spare*
// matrix, and a second kernel adds those in their order.

#ifndef KERAS_GDL_CUDA_WEIGHT_GRADIENT_H_
#define KERAS_GDL_CUDA_WEIGHT_GRADIENT_H_

#include "custom_ops/cuda/matrices.h"

namespace keras_gdl::gpu {

// Enough further jobs to fill a GPU.
constexpr int kSpareTiles = 1024;
constexpr int kShortestRun = 256;
// A run is multiplied in pieces, as the error of one sum grows with its terms.
constexpr int kLongestPiece = 1024;

template <typename T, typename X>
struct WeightGradient {
  Groups groups;
  NodeRows<X> nodes;
  Table<T> upstream;
  Matrices<T> gradient;
  T* spares;

  __host__ __device__ int64_t tiles() const {
    return divide_up(nodes.columns, kTile) * divide_up(upstream.columns, kTile);
  }
  __host__ __device__ int64_t matrix_size() const {
    return int64_t(nodes.columns) * upstream.columns;
  }
  // Further runs begin at least `length` apart, and never within the first `length`.
  __device__ T* spare(int64_t begin, int length) const {
    return spares + (begin / length - 1) * matrix_size();
  }
};

// Room for the spares of any product of at most these sizes.
template <typename T>
T* allocate_spares(const Device& device, int64_t rows, int channels, int filters) {
  const int64_t matrices = std::min<int64_t>(rows / kShortestRun, kSpareTiles);
  return allocate<T>(device, std::min<int64_t>(matrices * channels * filters,
                                               kSpareTiles * kTile * kTile));
}

template <typename T, typename X, typename Product>
struct MultiplyRuns {
  using Block = Tile<T, Product, true, false>;
  using Shared = typename Block::Shared;

  WeightGradient<T, X> task;
  int length;

  __device__ void operator()(int64_t job, Shared& shared) const {
    const Run run = task.groups.run(job / task.tiles(), length);
    if (run.rows == 0) return;
    const int channels = task.nodes.columns, filters = task.upstream.columns;
    const int64_t tile = job % task.tiles(), across = divide_up(filters, kTile);
    const int top = int(tile / across) * kTile, left = int(tile % across) * kTile;
    for (int first = 0; first < run.rows; first += kLongestPiece) {
      const int rows = min(kLongestPiece, run.rows - first);
      const int64_t begin = run.begin + first;
      Block::multiply(
          shared, {min(kTile, channels - top), min(kTile, filters - left), rows},
          task.nodes.values + top,
          [&](int row) { return task.nodes.offset(begin + row); },
          &task.upstream.at(begin, left), task.upstream.stride,
          [&](int row, int column, T sum) {
            const int channel = top + row, filter = left + column;
            if (filter >= filters) return;
            T* const total = run.is_first ? task.gradient.at(run.point, channel, filter)
                                          : task.spare(run.begin, length) +
                                                (int64_t(channel) * filters + filter);
            *total = run.is_first || first ? *total + sum : sum;
          });
    }
  }
};

// The threads of a group's first spare add all of its spares.
template <typename T, typename X>
void add_spares(const Device& device, const WeightGradient<T, X>& task, int length) {
  const int64_t spares = (task.groups.max_rows() - 1) / length;
  for_each(device, spares * task.matrix_size(), [=] __device__(int64_t index) {
    const Groups& groups = task.groups;
    const int64_t spare = index / task.matrix_size(), at = index % task.matrix_size();
    const int group =
        groups.last_that([&](int g) { return groups.start(g) < (spare + 1) * length; });
    const int64_t second = groups.start(group) + length, end = groups.start(group + 1);
    if (second / length - 1 != spare || second >= end) return;
    const T* value = task.spare(second, length) + at;
    double sum = 0;
    for (int64_t begin = second; begin < end; begin += length) {
      sum += *value;
      value += task.matrix_size();
    }
    const int filters = task.upstream.columns;
    *task.gradient.at(groups.point(group), int(at / filters), int(at % filters)) +=
        T(sum);
  });
}

template <typename T, typename X>
void add_weight_gradient(const Device& device, Product choice,
                         const WeightGradient<T, X>& task) {
  if (task.groups.max_rows() == 0 || task.tiles() == 0) return;
  const int64_t runs = kSpareTiles / task.tiles() + 1;
  const int length = int(std::max<int64_t>(
      kShortestRun, round_up(divide_up(task.groups.max_rows(), runs), kDepth)));
  with_product<T, X>(choice, [&](auto product) {
    launch(device, task.groups.max_runs(length) * task.tiles(),
           MultiplyRuns<T, X, decltype(product)>{task, length});
  });
  add_spares(device, task, length);
}

}  // namespace keras_gdl::gpu

#endif  // KERAS_GDL_CUDA_WEIGHT_GRADIENT_H_
