// How far rounding may have moved a coordinate. keras_gdl/graph/neighbours.py states
// the rule, and keras_gdl/ops/geometry/rounding.py is the same in stock ops.

#ifndef KERAS_GDL_CPU_GEOMETRY_ROUNDING_H_
#define KERAS_GDL_CPU_GEOMETRY_ROUNDING_H_

#include <algorithm>
#include <cfloat>
#include <cmath>

#include "custom_ops/cpu/inputs.h"

namespace keras_gdl::graph {

template <typename T>
class Rounding {
 public:
  Rounding(const T* rows, int64_t axes, const Groups& graphs) : errors_(graphs.count) {
    std::vector<char> has_fraction(graphs.count), is_wide(graphs.count);
    for (int64_t row = 0; row < graphs.numbers.size; ++row) {
      const int64_t graph = graphs[row];
      if (has_fraction[graph] && (is_wide[graph] || sizeof(T) == 4)) continue;
      for (const T value : Span<T>{rows + row * axes, axes}) {
        has_fraction[graph] |= value != std::floor(value);
        is_wide[graph] |= !(std::abs(value) <= FLT_MAX) || value != float(value);
      }
    }
    for (int64_t graph = 0; graph < graphs.count; ++graph) {
      if (has_fraction[graph])
        errors_[graph] = is_wide[graph] ? DBL_EPSILON : FLT_EPSILON;
    }
  }

  // The relative error that a graph's coordinates may have.
  double error(int64_t graph) const { return errors_[graph]; }

  // The absolute error of one of them, which counts for at most `most`.
  double slack(int64_t graph, double coordinate, double most) const {
    const double size = std::abs(coordinate), slack = errors_[graph] * size;
    const bool is_hopeless = slack > (sizeof(T) == 4 ? 2 * most : most);
    return std::min(is_hopeless ? DBL_EPSILON * size : slack, most);
  }

 private:
  std::vector<double> errors_;
};

}  // namespace keras_gdl::graph

#endif  // KERAS_GDL_CPU_GEOMETRY_ROUNDING_H_
