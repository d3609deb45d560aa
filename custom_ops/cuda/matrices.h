// Matrix products over groups of rows that share their weights: the pairs of each
// control point, or all nodes for the root term.
//
// A group's rows are cut into *runs*, and a block takes one tile of one run. The runs
// of group g are numbered from g + its first row / the runs' length. That leaves gaps,
// but lets the host count the jobs, and a block find its own, without a list.

#ifndef KERAS_GDL_CUDA_MATRICES_H_
#define KERAS_GDL_CUDA_MATRICES_H_

#include "custom_ops/cuda/plan.h"
#include "custom_ops/cuda/tables.h"
#include "custom_ops/cuda/tile.h"

namespace keras_gdl::gpu {

struct Run {
  int point;
  int64_t begin;
  int rows;
  bool is_first;
};

struct Groups {
  Segments by_point;  // Of the owners. Without arrays, all are in one group.
  int signals;

  static Groups of_nodes(int nodes, int signals) {
    return {{nodes, 1, nullptr, nullptr, nullptr, nullptr}, signals};
  }

  int64_t max_rows() const { return int64_t(by_point.max_items) * signals; }
  int64_t max_runs(int length) const {
    return max_rows() / length + by_point.max_count;
  }

  __device__ int count() const { return by_point.count ? *by_point.count : 1; }
  __device__ int point(int group) const {
    return by_point.count ? by_point.keys[group] : 0;
  }
  __device__ int64_t start(int group) const {
    const int owner =
        by_point.count ? by_point.starts[group] : group * by_point.max_items;
    return int64_t(owner) * signals;
  }

  // The last group that passes a test which the first one passes.
  template <typename Test>
  __device__ int last_that(const Test& passes) const {
    int low = 0;
    for (int high = count(); high - low > 1;) {
      const int middle = (low + high) / 2;
      if (passes(middle)) {
        low = middle;
      } else {
        high = middle;
      }
    }
    return low;
  }

  // A gap has no rows.
  __device__ Run run(int64_t number, int length) const {
    const int group =
        last_that([&](int g) { return start(g) < (number - g + 1) * length; });
    const int64_t index = number - group - start(group) / length;
    const int64_t begin = start(group) + index * length,
                  left = start(group + 1) - begin;
    return {point(group), begin,
            int(left < 0        ? 0
                : left < length ? left
                                : length),
            index == 0};
  }
};

// The rows of a caller's [signals, nodes, channels], in the order of a table's.
template <typename X>
struct NodeRows {
  const X* values;
  int signals, nodes, columns;
  const int32_t* sources = nullptr;  // By owner. Null where the owners are the nodes.

  __device__ int64_t offset(int64_t row) const {
    const auto [owner, signal] = divide(row, signals);
    return (int64_t(signal) * nodes + (sources ? sources[owner] : owner)) * columns;
  }
};

// A matrix for each control point, or a window of each.
template <typename T>
struct Matrices {
  T* values;
  int64_t size;
  int stride;

  static Matrices over(T* values, int rows, int columns) {
    return {values, int64_t(rows) * columns, columns};
  }
  __host__ __device__ T* at(int point, int row, int column) const {
    return values + point * size + int64_t(row) * stride + column;
  }
  Matrices from(int row, int column) const {
    return {at(0, row, column), size, stride};
  }
};

enum class Write { kSet, kAdd };

// to[row] = from[row] @ weights[point]. `From` is NodeRows, or else a Table, which goes
// through the transposed weights.
template <typename T, typename Product, typename From>
struct MultiplyRows {
  static constexpr bool kIsBackward = std::is_same_v<From, Table<T>>;
  using Block = Tile<T, Product, false, kIsBackward>;
  using Shared = typename Block::Shared;

  Groups groups;
  From from;
  Matrices<const T> weights;
  Table<T> to;
  Write write;

  __host__ __device__ int tiles() const { return int(divide_up(to.columns, kTile)); }

  __device__ void operator()(int64_t job, Shared& shared) const {
    const Run run = groups.run(job / tiles(), kTile);
    if (run.rows == 0) return;
    const int first = int(job % tiles()) * kTile;
    Block::multiply(
        shared, {run.rows, min(kTile, to.columns - first), from.columns}, from.values,
        [&](int row) {
          if constexpr (kIsBackward) {
            return (run.begin + row) * from.stride;
          } else {
            return from.offset(run.begin + row);
          }
        },
        kIsBackward ? weights.at(run.point, first, 0) : weights.at(run.point, 0, first),
        weights.stride,
        [&](int row, int column, T sum) {
          T& value = to.at(run.begin + row, first + column);
          value = write == Write::kAdd ? value + sum : sum;
        });
  }
};

template <typename T, typename X, typename From>
void multiply_rows(const Device& device, Product choice, const Groups& groups,
                   const From& from, const Matrices<const T>& weights,
                   const Table<T>& to, Write write) {
  with_product<T, X>(choice, [&](auto product) {
    const MultiplyRows<T, decltype(product), From> kernel{groups, from, weights, to,
                                                          write};
    launch(device, groups.max_runs(kTile) * kernel.tiles(), kernel);
  });
}

}  // namespace keras_gdl::gpu

#endif  // KERAS_GDL_CUDA_MATRICES_H_
