#include "custom_ops/cpu/spline/used_points.h"

#include "custom_ops/cpu/jobs.h"
#include "custom_ops/cpu/spline/microkernels.h"

namespace keras_gdl::cpu {
namespace {

constexpr int32_t kUnused = -1, kUsed = 0;

// Marks the first control point of each edge's cell.
template <typename T>
void mark_cells(const Spline& spline, const T* pseudo, int edges, int32_t* marks) {
  T places[kRunEdges];
  int32_t keys[kRunEdges] = {};
  for (int axis = 0, stride = 1; axis < spline.dimensions; ++axis) {
    for (int edge = 0; edge < edges; ++edge) {
      places[edge] = pseudo[edge * spline.dimensions + axis];
    }
    microkernels<T>().locate(spline, axis, stride, edges, places, keys);
    stride *= spline.size[axis];
  }
  for (int edge = 0; edge < edges; ++edge) {
    // Threads that only read a line can all keep it in their caches.
    if (__atomic_load_n(marks + keys[edge], __ATOMIC_RELAXED) == kUsed) continue;
    __atomic_store_n(marks + keys[edge], kUsed, __ATOMIC_RELAXED);
  }
}

}  // namespace

template <typename T>
int find_used_points(const Geometry& geometry, const T* pseudo, int32_t* points,
                     int32_t* ranks, const Threads& threads) {
  constexpr int64_t kEdgesInJob = 128 * kRunEdges;
  const Spline& spline = geometry.spline;
  const int all = spline.control_points();
  fill(threads, ranks, all, kUnused);
  run_jobs(threads, divide_up(geometry.num_edges, kEdgesInJob), [&] {
    return [&](int64_t job) {
      const int64_t end =
          std::min<int64_t>(geometry.num_edges, (job + 1) * kEdgesInJob);
      for (int64_t first = job * kEdgesInJob; first < end; first += kRunEdges) {
        mark_cells(spline, pseudo + first * spline.dimensions,
                   int(std::min<int64_t>(kRunEdges, end - first)), ranks);
      }
    };
  });
  const auto list_marked = [&] {
    int count = 0;
    for (int point = 0; point < all; ++point) {
      if (ranks[point] != kUnused) points[ranks[point] = count++] = point;
    }
    return count;
  };
  // A cell's control points are a box, which grows from its corner one axis at a time.
  int count = list_marked();
  for (int axis = 0; axis < spline.dimensions; ++axis) {
    for (int index = count - 1; index >= 0; --index) {
      for (int steps = 1; steps <= spline.degree; ++steps) {
        const int point = step_along(spline, axis, points[index], steps);
        if (ranks[point] == kUnused) ranks[points[count++] = point] = kUsed;
      }
    }
  }
  return list_marked();
}

template int find_used_points(const Geometry&, const float*, int32_t*, int32_t*,
                              const Threads&);
template int find_used_points(const Geometry&, const double*, int32_t*, int32_t*,
                              const Threads&);

}  // namespace keras_gdl::cpu
