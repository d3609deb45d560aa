// Rows of features as the gather reads them: each starts on a cache line.

#ifndef KERAS_GDL_CPU_SPLINE_FEATURES_H_
#define KERAS_GDL_CPU_SPLINE_FEATURES_H_

#include <algorithm>
#include <cstdint>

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
  T* copy = storage.reserve(jobs.rows * stride);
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
    if (features_.winners) {
      std::copy_n(tile.indices, tile.edges, edges_.reserve(tile.edges + 1));
      edges_[tile.edges] = -1;
    }
    return {rows, features_.winners, edges_.data()};
  }

 private:
  Features<T> features_;
  Buffer<T> zeros_;
  Buffer<const T*> rows_;
  Buffer<int32_t> edges_;
};

}  // namespace keras_gdl::cpu

#endif  // KERAS_GDL_CPU_SPLINE_FEATURES_H_
