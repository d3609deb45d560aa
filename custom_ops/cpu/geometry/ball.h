// A radius that includes a point on its border, however the two were rounded. It is the
// `Ball` of keras_gdl/graph/neighbours.py.

#ifndef KERAS_GDL_CPU_GEOMETRY_BALL_H_
#define KERAS_GDL_CPU_GEOMETRY_BALL_H_

#include <limits>

#include "custom_ops/cpu/geometry/forest.h"
#include "custom_ops/cpu/geometry/rounding.h"

namespace keras_gdl::graph {

template <typename T>
class Ball {
 public:
  Ball(const Points<T>& sources, const Points<T>& targets, double radius)
      : sources_(sources),
        targets_(targets),
        of_sources_(sources.rows, sources.axes, sources.graphs),
        of_targets_(targets.rows, targets.axes, targets.graphs),
        radius_(radius) {}

  // No source is inside whose squared distance, as a search rounds it, exceeds this.
  T squared_reach() const {
    const double slack = std::max(largest_slack(sources_, of_sources_),
                                  largest_slack(targets_, of_targets_));
    const double reach = radius_ * (1 + 8 * FLT_EPSILON) + 2 * slack;
    const double square = reach * reach * (1 + (sources_.axes + 4) * FLT_EPSILON);
    return T(std::min<double>(square, std::numeric_limits<T>::max()));
  }

  // Drops the sources of a target that are outside. They ascend by distance from
  // `first`.
  void sift(int64_t target, std::vector<int32_t>& sources, size_t first) const {
    const int64_t graph = targets_.graphs[target], axes = sources_.axes;
    const double error = std::max(of_sources_.error(graph), of_targets_.error(graph));
    const double radius = radius_ * (1 + std::max(8 * error, 1e-12));
    const T* centre = targets_.rows + target * axes;
    for (size_t place = sources.size(); place-- > first;) {
      const T* point = sources_.rows + sources[place] * axes;
      double plain = 0, least = 0;
      for (int64_t axis = 0; axis < axes; ++axis) {
        const double gap = std::abs(double(point[axis]) - centre[axis]);
        const double rest = gap - of_sources_.slack(graph, point[axis], most()) -
                            of_targets_.slack(graph, centre[axis], most());
        plain += (gap / radius) * (gap / radius);
        least += rest > 0 ? (rest / radius) * (rest / radius) : 0;
      }
      if (least > 1) sources.erase(sources.begin() + place);
      // All that come before it are inside too, whatever the search's rounding.
      if (plain < 0.999) break;
    }
  }

 private:
  // Beyond this, the coordinates can't tell a grid's sides from its diagonals.
  double most() const { return radius_ / 16; }

  double largest_slack(const Points<T>& points, const Rounding<T>& rounding) const {
    double largest = 0;
    for (int64_t row = 0; row < points.count; ++row) {
      for (const T value : Span<T>{points.rows + row * points.axes, points.axes}) {
        largest = std::max(largest, rounding.slack(points.graphs[row], value, most()));
      }
    }
    return largest * std::sqrt(double(points.axes));
  }

  const Points<T>&sources_, &targets_;
  const Rounding<T> of_sources_, of_targets_;
  const double radius_;
};

}  // namespace keras_gdl::graph

#endif  // KERAS_GDL_CPU_GEOMETRY_BALL_H_
