// What a device is asked to compute. All arrays are dense and row-major.

#ifndef KERAS_GDL_CONVOLUTION_H_
#define KERAS_GDL_CONVOLUTION_H_

#include <cstdint>
#include <stdexcept>
#include <string>

#include "custom_ops/basis.h"

namespace keras_gdl {

constexpr int kMaxChannels = 1 << 24;
// With its rows padded, such a kernel is still addressed in 32 bits.
constexpr int kMaxDepthwiseWeights = 1 << 30;

enum class Aggregation { kSum, kMean, kMax };
enum class Activation { kLinear, kRelu, kElu };

// The columns of `edges`.
enum Side { kSource = 0, kTarget = 1 };

// All that a plan depends on, besides the edges and their coordinates.
struct Geometry {
  Spline spline;
  Aggregation aggregation;
  int sources;
  int targets;
  int num_edges;

  int count(Side side) const { return side == kSource ? sources : targets; }
};

struct Shape {
  Spline spline;
  Aggregation aggregation;
  int signals;
  int sources;
  int targets;
  int num_edges;
  int in_channels;
  int out_channels;
  // Whether a control point has a factor for each channel, in place of a matrix.
  bool is_depthwise = false;

  KERAS_GDL_HOST_DEVICE int count(Side side) const {
    return side == kSource ? sources : targets;
  }
  Geometry geometry() const {
    return {spline, aggregation, sources, targets, num_edges};
  }
  int64_t nodes_size() const { return int64_t(signals) * sources * in_channels; }
  int64_t output_size() const { return int64_t(signals) * targets * out_channels; }
  int64_t pseudo_size() const { return int64_t(num_edges) * spline.dimensions; }
  int64_t kernel_size() const {
    return int64_t(spline.control_points()) * in_channels *
           (is_depthwise ? 1 : out_channels);
  }
  int message_channels() const { return is_depthwise ? in_channels : out_channels; }
  int64_t aggregated_size() const {
    return int64_t(signals) * targets * message_channels();
  }
  // With nothing to add up, the output and all gradients are zero.
  bool is_trivial() const {
    return num_edges == 0 || signals == 0 || in_channels == 0 || out_channels == 0;
  }
};

// X is the type of the features and their gradients. A GPU takes narrower ones than T.
template <typename T, typename X = T>
struct Convolution : Shape {
  const X* nodes;        // [signals, sources, in_channels]
  const int64_t* edges;  // [num_edges, 2]; the device checks their range.
  const T* pseudo;       // [num_edges, dimensions]
  const T* kernel;       // [control points, in_channels, out_channels unless depthwise]
};

// What follows the aggregation: activation(... @ pointwise_kernel + roots @ root_kernel
// + bias). The arrays are null where the term is missing. Only a depthwise layer has a
// pointwise kernel, which makes it separable. Without one, its root kernel is a vector
// that stands for a diagonal matrix.
template <typename T, typename X = T>
struct Finish {
  const X* roots = nullptr;  // [signals, targets, root_channels]
  int root_channels = 0;
  const T* root_kernel = nullptr;  // [root_channels, out_channels]
  const T* bias = nullptr;         // [out_channels]
  Activation activation = Activation::kLinear;
  const T* pointwise_kernel = nullptr;  // [in_channels, out_channels]
};

template <typename T>
struct Output {
  T* values;  // [signals, targets, out_channels]
  // For max aggregation, the edge that supplied each aggregated value, or -1. Else
  // null.
  int32_t* winners;
  // What the pointwise kernel multiplies, for a backward pass. It may be null.
  T* aggregated = nullptr;  // [signals, targets, in_channels]
};

template <typename T, typename X = T>
struct Gradients {
  const X* upstream;       // Shaped like the output.
  const int32_t* winners;  // From the forward pass.
  // Each is shaped like its input, or null when it isn't wanted.
  X* nodes;
  T* pseudo;
  T* kernel;
  // With a Finish.
  T* root_kernel = nullptr;
  T* bias = nullptr;
  const X* output = nullptr;  // From the forward pass, for the activation's slope.
  T* pointwise_kernel = nullptr;
  const X* aggregated = nullptr;  // From the forward pass.
};

// The rule of max aggregation. NaN beats every number and ties go to the lowest edge,
// so the winner doesn't depend on the order of the comparisons.
template <typename T>
KERAS_GDL_HOST_DEVICE bool beats(T value, int32_t edge, T best, int32_t winner) {
  const bool is_nan = value != value, best_is_nan = best != best;
  const bool tie = (value == best) | (is_nan & best_is_nan);
  return (winner < 0) | (value > best) | (is_nan & !best_is_nan) |
         (tie & (edge < winner));
}

// Throws std::invalid_argument unless both ends of the edge are nodes.
inline void check_edge(const Geometry& geometry, int64_t edge, const int64_t* ends) {
  for (const Side side : {kSource, kTarget}) {
    if (ends[side] >= 0 && ends[side] < geometry.count(side)) continue;
    throw std::invalid_argument(
        "Edge " + std::to_string(edge) + " has " +
        (side == kSource ? "source " : "target ") + std::to_string(ends[side]) +
        ", outside the valid range [0, " + std::to_string(geometry.count(side)) +
        "). If `fit` or `predict` got raw arrays, Keras has sliced the graph: pass a "
        "`GraphDataset`.");
  }
}

}  // namespace keras_gdl

#endif  // KERAS_GDL_CONVOLUTION_H_
