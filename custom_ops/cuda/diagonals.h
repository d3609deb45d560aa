// The steps of plan.h for a depthwise kernel. A pair's product takes one multiplication
// for each channel, so it is computed where it is read, and never stored.

#ifndef KERAS_GDL_CUDA_DIAGONALS_H_
#define KERAS_GDL_CUDA_DIAGONALS_H_

#include "custom_ops/cuda/matrices.h"
#include "custom_ops/cuda/reductions.h"

namespace keras_gdl::gpu {

// Some columns of a caller's matrix, with zeros past their end.
template <typename T, typename Value>
__device__ Quad<T> read_quad(const Value* row, int first, int end) {
  Quad<T> quad{};
#pragma unroll
  for (int i = 0; i < kQuad; ++i) {
    if (first + i < end) quad.values[i] = T(row[first + i]);
  }
  return quad;
}

template <typename T>
__device__ Quad<T> times(Quad<T> a, const Quad<T>& b) {
#pragma unroll
  for (int i = 0; i < kQuad; ++i) a.values[i] *= b.values[i];
  return a;
}

// Reads like a table of the pairs: their sources' features, from channel `first` on.
template <typename T, typename X>
struct SourceQuads {
  NodeRows<X> nodes;
  int first, quads;

  __device__ Quad<T> quad(int pair, int lane) const {
    const int64_t row = int64_t(lane / quads) * nodes.nodes + nodes.sources[pair];
    return read_quad<T>(nodes.values + row * nodes.columns,
                        first + lane % quads * kQuad, nodes.columns);
  }
};

// Likewise: `factors` times the weights of each pair's control point.
template <typename T, typename Factors>
struct Filtered {
  Factors factors;
  const int32_t* points;
  const T* kernel;
  int channels, first, quads;

  __device__ Quad<T> quad(int pair, int lane) const {
    return times<T>(factors.quad(pair, lane),
                    read_quad<T>(kernel + int64_t(points[pair]) * channels,
                                 first + lane % quads * kQuad, channels));
  }
};

// For reduce(), over the pairs by control point. A lane is a quad of all signals.
template <typename T, typename X>
struct SumDiagonals {
  using Partial = Quad<T>;
  SourceQuads<T, X> sources;
  Table<T> gathered;
  T* gradient;

  __device__ void add(Partial& sum, int pair, int quad) const {
    for (int lane = quad; lane < gathered.lanes(); lane += sources.quads) {
      sum.merge(times(sources.quad(pair, lane), gathered.quad(pair, lane)));
    }
  }
  __device__ void store(const Partial& sum, int, int point, int quad) const {
    const int channels = sources.nodes.columns, first = sources.first + quad * kQuad;
#pragma unroll
    for (int i = 0; i < kQuad; ++i) {
      if (first + i >= channels) break;
      gradient[int64_t(point) * channels + first + i] += sum.values[i];
    }
  }
};

}  // namespace keras_gdl::gpu

#endif  // KERAS_GDL_CUDA_DIAGONALS_H_
