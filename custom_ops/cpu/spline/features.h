// Rows of features as the gather reads them: each starts on a cache line.

#ifndef KERAS_GDL_CPU_SPLINE_FEATURES_H_
#define KERAS_GDL_CPU_SPLINE_FEATURES_H_

#include <algorithm>
#include <cstdint>
#include <utility>

#include "custom_ops/cpu/jobs.h"
#include "custom_ops/cpu/spline/microkernels.h"

namespace keras_gdl::cpu {

template <typename T>
struct Features {
  const T* values;  // [signals, rows, stride]
  int rows;
  int stride;
  int winners = 0;  // See Neighbours.

  const T* row(int64_t signal, int64_t index) const {
    return values + (signal * rows + index) * stride;
  }
  Neighbourhood<T> of(int64_t signal) const {
    return {row(signal, 0), stride, winners};
  }
};

// Cuts the rows of an array into jobs. The cuts depend on its sizes alone.
struct RowJobs {
  RowJobs(int64_t rows, int columns)
      : rows(rows), in_job(std::max(16, (1 << 14) / std::max(16, columns))) {}

  int64_t count() const { return divide_up(rows, in_job); }
  int64_t first(int64_t job) const { return std::min(rows, job * in_job); }

  int64_t rows, in_job;
};

// The nodes themselves if their rows are whole lines. Else a copy in `storage`.
template <typename T>
Features<T> padded_nodes(const Convolution<T>& conv, Buffer<T>& storage,
                         const Threads& threads) {
  const int channels = conv.in_channels, stride = padded<T>(channels);
  if (channels == stride) return {conv.nodes, conv.sources, stride};
  const RowJobs jobs(int64_t(conv.signals) * conv.sources, stride);
  T* copy = storage.borrow(jobs.rows * stride, threads);
  run_jobs(threads, jobs.count(), [&] {
    return [&](int64_t job) {
      const int64_t first = jobs.first(job);
      const int rows = int(jobs.first(job + 1) - first);
      microkernels<T>().pack({conv.nodes + first * channels, channels, rows, channels},
                             false, copy + first * stride);
    };
  });
  return {copy, conv.sources, stride};
}

// One thread's table from a tile's slots to rows of features.
template <typename T>
class NeighbourTable {
 public:
  explicit NeighbourTable(const Features<T>& features) : features_(features) {
    zeros_.zeros(features.stride);
  }

  Neighbours<T> of(const Tile<T>& tile, int signal) {
    const T** rows = rows_.reserve(tile.edges + 1);
    const T* first = features_.row(signal, 0);
    const int64_t stride = features_.stride;
    for (int slot = 0; slot < tile.edges; ++slot) {
      rows[slot] = first + tile.neighbours[slot] * stride;
    }
    rows[tile.edges] = zeros_.data();
    fetched_ = 0;
    prefetches_ = features_.stride <= kPanel<T> && is_scattered(tile);
    if (features_.winners) {
      std::copy_n(tile.indices, tile.edges, edges_.reserve(tile.edges + 1));
      edges_[tile.edges] = -1;
    }
    return {rows, features_.winners, edges_.data()};
  }

  // Starts to fetch the rows that a block is the first to use. The gather would wait
  // for them a few at a time. Long rows, and rows that lie together, need no such help.
  void prefetch(const Tile<T>& tile, int block) {
    if (!prefetches_ || block >= tile.blocks) return;
    const int end = tile.headers[block].slots_so_far, stride = features_.stride;
    for (int slot = std::exchange(fetched_, end); slot < end; ++slot) {
      for (int c = 0; c < stride; c += kLine<T>)
        __builtin_prefetch(rows_[slot] + c, 0, 2);
    }
  }

 private:
  bool is_scattered(const Tile<T>& tile) const {
    const auto [low, high] = std::minmax_element(
        tile.neighbours, tile.neighbours + std::min(tile.edges, 32));
    return (*high - *low) * int64_t(features_.stride * sizeof(T)) > 1 << 19;
  }

  Features<T> features_;
  bool prefetches_ = false;
  int fetched_ = 0;
  Buffer<T> zeros_;
  Buffer<const T*> rows_;
  Buffer<int32_t> edges_;
};

}  // namespace keras_gdl::cpu

#endif  // KERAS_GDL_CPU_SPLINE_FEATURES_H_
