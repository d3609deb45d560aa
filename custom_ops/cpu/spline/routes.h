// Which route a layer takes.
//
// Tiles pay for sorting each edge's terms by control point. In return, hundreds of rows
// share one reading of a control point's weights. That is worth it once the weights no
// longer stay in the second-level cache, or a row fills more than a panel: a product
// then costs so much that the sorting hardly counts. All other layers go straight from
// the lists of edges. So does a depthwise layer, which has no product to share.
//
// The numbers of nodes and edges play no part, so that a graph takes the same route in
// any batch that uses the same control points.

#ifndef KERAS_GDL_CPU_SPLINE_ROUTES_H_
#define KERAS_GDL_CPU_SPLINE_ROUTES_H_

#include "custom_ops/cpu/spline/microkernels.h"
#include "custom_ops/cpu/spline_conv.h"

namespace keras_gdl::cpu {

// Then the joined products take no more room than the nodes.
template <typename T>
bool is_joined(const Geometry& geometry, const Widths& widths) {
  const int64_t width = int64_t(geometry.spline.control_points()) *
                        padded<T>(std::max(1, widths.out_channels));
  return !widths.is_depthwise && geometry.aggregation != Aggregation::kMax &&
         2 * width <= widths.in_channels;
}

// `points` counts the control points that the edges use.
template <typename T>
bool takes_lists(const Geometry& geometry, const Widths& widths, int points) {
  constexpr int kMostTerms = 64, kCachedBytes = 1 << 20;
  // Max aggregation multiplies a source by every control point, used by it or not.
  constexpr int kMostPointsForMax = 32;
  if (widths.is_depthwise) return true;
  const auto [narrower, wider] = std::minmax(widths.in_channels, widths.out_channels);
  const bool is_max = geometry.aggregation == Aggregation::kMax;
  return narrower > 0 && wider <= kPanel<T> && !is_joined<T>(geometry, widths) &&
         geometry.spline.support() <= kMostTerms &&
         points <= (is_max ? kMostPointsForMax : kMostCollectedPoints) &&
         points * padded<T>(narrower) * padded<T>(wider) * sizeof(T) <= kCachedBytes;
}

// A full layer's messages must be whole before they compete, so under max aggregation
// its forward pass works from the sources, as every backward pass does.
inline Side owners_in(Pass pass, Aggregation aggregation, const Widths& widths) {
  const bool sends = aggregation == Aggregation::kMax && !widths.is_depthwise;
  return pass == Pass::kForward && !sends ? kTarget : kSource;
}

}  // namespace keras_gdl::cpu

#endif  // KERAS_GDL_CPU_SPLINE_ROUTES_H_
