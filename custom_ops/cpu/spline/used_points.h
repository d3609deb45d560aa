// Finds the control points that the edges use, so that the others cost nothing.

#ifndef KERAS_GDL_CPU_SPLINE_USED_POINTS_H_
#define KERAS_GDL_CPU_SPLINE_USED_POINTS_H_

#include <cstdint>

#include "custom_ops/convolution.h"
#include "custom_ops/cpu/threads.h"

namespace keras_gdl::cpu {

// In a smaller kernel, looking for them would cost more than it can save.
constexpr int kMostPointsUnsearched = 128;

// The used control points, numbered in ascending order by their *ranks*.
struct UsedPoints {
  int count = 0;
  // Both are null where all count as used. An unused point has the rank -1.
  const int32_t *points = nullptr, *ranks = nullptr;

  // Both leave -1, which stands for none, as it is.
  int point(int rank) const { return points && rank >= 0 ? points[rank] : rank; }
  int rank(int point) const { return ranks && point >= 0 ? ranks[point] : point; }
};

// The control point `steps` further along an axis, or -1 past the end of an open one.
inline int step_along(const Spline& spline, int axis, int point, int steps) {
  int stride = 1;
  for (int before = 0; before < axis; ++before) stride *= spline.size[before];
  const int size = spline.size[axis], from = point / stride % size;
  if (!spline.closed[axis] && from + steps >= size) return -1;
  return point + ((from + steps) % size - from) * stride;
}

// Fills both arrays, which have room for all control points, and returns the count.
template <typename T>
int find_used_points(const Geometry& geometry, const T* pseudo, int32_t* points,
                     int32_t* ranks, const Threads& threads);

}  // namespace keras_gdl::cpu

#endif  // KERAS_GDL_CPU_SPLINE_USED_POINTS_H_
