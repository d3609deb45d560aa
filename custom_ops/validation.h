// Turns a framework's attributes and shapes into a problem, trusting neither.
//
// Every function throws std::invalid_argument, with a message that names the fault.

#ifndef KERAS_GDL_VALIDATION_H_
#define KERAS_GDL_VALIDATION_H_

#include <algorithm>
#include <cstdint>
#include <limits>
#include <optional>
#include <sstream>
#include <stdexcept>
#include <string>
#include <vector>

#include "custom_ops/convolution.h"

namespace keras_gdl {

using Sizes = std::vector<int64_t>;

constexpr int64_t kAnySize = -1;

template <typename... Parts>
void require(bool condition, const Parts&... message) {
  if (condition) return;
  std::ostringstream text;
  (text << ... << message);
  throw std::invalid_argument(text.str());
}

inline void require_shape(const Sizes& actual, const char* name, const char* meaning,
                          const Sizes& expected) {
  const auto fits = [](int64_t size, int64_t wanted) {
    return wanted == kAnySize || size == wanted;
  };
  if (std::equal(actual.begin(), actual.end(), expected.begin(), expected.end(), fits))
    return;
  const auto listed = [](const Sizes& sizes) {
    std::string text;
    for (const int64_t size : sizes) {
      text += text.empty() ? "" : ",";
      text += size == kAnySize ? "?" : std::to_string(size);
    }
    return "[" + text + "]";
  };
  require(false, "`", name, "` must have shape ", meaning, " = ", listed(expected),
          ". Received: shape ", listed(actual), ".");
}

// Sizes are ints on both devices. The margin lets them be rounded up.
inline int checked_size(int64_t size, const char* what,
                        int most = std::numeric_limits<int>::max() - (1 << 20)) {
  require(size >= 0 && size <= most, "The number of ", what, " must be between 0 and ",
          most, ". Received: ", size, ".");
  return int(size);
}

inline Spline checked_spline(const Sizes& kernel_size, int64_t degree,
                             const std::vector<bool>& closed) {
  require(degree >= 1 && degree <= kMaxDegree, "`degree` must be between 1 and ",
          kMaxDegree, ".");
  require(!kernel_size.empty() && kernel_size.size() <= kMaxDimensions,
          "`kernel_size` must have 1 to ", kMaxDimensions, " axes.");
  require(closed.size() == kernel_size.size(),
          "`closed` must have one value per axis.");
  Spline spline{int(kernel_size.size()), int(degree), {}, {}};
  int points = 1;
  for (int axis = 0; axis < spline.dimensions; ++axis) {
    require(kernel_size[axis] > (closed[axis] ? 0 : degree),
            "`kernel_size` must be positive, and above `degree` on an open axis.");
    require(kernel_size[axis] <= kMaxControlPoints / points,
            "`kernel_size` must give at most ", kMaxControlPoints, " control points.");
    points *= spline.size[axis] = int(kernel_size[axis]);
    spline.closed[axis] = closed[axis];
  }
  return spline;
}

inline Aggregation checked_aggregation(const std::string& name) {
  if (name == "sum") return Aggregation::kSum;
  if (name == "mean") return Aggregation::kMean;
  require(name == "max", "`aggregation` must be mean, sum or max. Received: ", name,
          ".");
  return Aggregation::kMax;
}

inline Activation checked_activation(const std::string& name) {
  if (name == "linear") return Activation::kLinear;
  if (name == "relu") return Activation::kRelu;
  require(name == "elu", "`activation` must be linear, relu or elu. Received: ", name,
          ".");
  return Activation::kElu;
}

// The edges' values are checked when they are planned.
inline Geometry checked_geometry(const Spline& spline, Aggregation aggregation,
                                 const Sizes& edges, const Sizes& pseudo,
                                 int64_t sources, int64_t targets) {
  require_shape(edges, "edges", "[num_edges, 2]", {kAnySize, 2});
  require_shape(pseudo, "pseudo", "[num_edges, dimensions]",
                {edges[0], spline.dimensions});
  return {spline, aggregation, checked_size(sources, "nodes"),
          checked_size(targets, "targets"), checked_size(edges[0], "edges")};
}

struct InputSizes {
  Sizes nodes, edges, pseudo, kernel;
  std::optional<Sizes> pointwise_kernel = std::nullopt;
};

inline Shape checked_shape(const Spline& spline, Aggregation aggregation,
                           const InputSizes& inputs, int64_t targets) {
  const auto& [nodes, edges, pseudo, kernel, pointwise] = inputs;
  require_shape(nodes, "nodes", "[signals, num_nodes, channels]",
                {kAnySize, kAnySize, kAnySize});
  const Geometry geometry =
      checked_geometry(spline, aggregation, edges, pseudo, nodes[1], targets);
  const int points = spline.control_points();
  const int channels = checked_size(nodes[2], "channels", kMaxChannels);
  const bool is_depthwise = kernel.size() == 2 || pointwise;
  if (is_depthwise) {
    require_shape(kernel, "kernel", "[control points, channels]", {points, channels});
    checked_size(int64_t(points) * channels, "depthwise weights", kMaxDepthwiseWeights);
  } else {
    require_shape(kernel, "kernel", "[control points, channels, filters]",
                  {points, channels, kAnySize});
  }
  if (pointwise) {
    require_shape(*pointwise, "pointwise_kernel", "[channels, filters]",
                  {channels, kAnySize});
  }
  return {spline,
          aggregation,
          checked_size(nodes[0], "signals"),
          geometry.sources,
          geometry.targets,
          geometry.num_edges,
          channels,
          checked_size(pointwise.value_or(kernel).back(), "filters", kMaxChannels),
          is_depthwise};
}

inline int checked_root_channels(const Shape& shape, bool is_separable,
                                 const Sizes& roots, const Sizes& root_kernel) {
  const bool is_diagonal = shape.is_depthwise && !is_separable;
  require_shape(
      roots, "roots", "[signals, num_targets, channels]",
      {shape.signals, shape.targets, is_diagonal ? shape.in_channels : kAnySize});
  if (is_diagonal) {
    require_shape(root_kernel, "root_kernel", "[channels]", {roots[2]});
  } else {
    require_shape(root_kernel, "root_kernel", "[channels, filters]",
                  {roots[2], shape.out_channels});
  }
  return checked_size(roots[2], "root channels", kMaxChannels);
}

// An array without values may have no address, but a null pointer means a missing term.
template <typename T>
const T* or_placeholder(const T* values) {
  static constexpr T kNone{};
  return values ? values : &kNone;
}

inline void check_bias(const Shape& shape, const Sizes& bias) {
  require_shape(bias, "bias", "[filters]", {shape.out_channels});
}

}  // namespace keras_gdl

#endif  // KERAS_GDL_VALIDATION_H_
