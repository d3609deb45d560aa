// SplineConv as stock ops compute it in a narrow format, to measure that format's
// error.
//
// A matrix product rounds its factors and sums exactly, and each op rounds its result.
// The nodes are multiplied by all control points, and the edges gather the products.

#ifndef KERAS_GDL_TESTS_PLAIN_H_
#define KERAS_GDL_TESTS_PLAIN_H_

#include "custom_ops/tests/reference.h"

namespace keras_gdl::tests {

// How many significant bits the factors and the results keep.
struct Format {
  int factor_bits, result_bits;
};

inline double round_to_bits(double value, int bits) {
  int exponent;
  const double fraction = std::frexp(value, &exponent);
  return std::ldexp(std::nearbyint(std::ldexp(fraction, bits)), exponent - bits);
}

template <typename T>
std::vector<T> rounded(std::vector<T> values, int bits) {
  for (T& value : values) value = T(round_to_bits(value, bits));
  return values;
}

// For one signal. Under max aggregation, it takes the `winners` as given.
inline Results<double> solve_plainly(const Problem<float>& problem, Format format,
                                     const std::vector<int32_t>& winners) {
  const Shape& shape = problem.shape;
  const int64_t ins = shape.in_channels, outs = shape.out_channels;
  const int64_t points = shape.spline.control_points();
  const int dimensions = shape.spline.dimensions;
  const std::vector<float> nodes = rounded(problem.nodes, format.factor_bits);
  const std::vector<float> kernel = rounded(problem.kernel, format.factor_bits);
  // Calls visit(index in the nodes, in the kernel, in the products).
  const auto for_each_factor = [&](const auto& visit) {
    for (int64_t row = 0; row < shape.sources * points; ++row) {
      for (int64_t c = 0; c < ins; ++c) {
        for (int64_t o = 0; o < outs; ++o) {
          visit(row / points * ins + c, (row % points * ins + c) * outs + o,
                row * outs + o);
        }
      }
    }
  };
  Results<double> results(shape);
  const auto arrays = {&results.output, &results.nodes, &results.pseudo,
                       &results.kernel};
  for (auto* array : arrays) array->assign(array->size(), 0);
  std::vector<double> products(shape.sources * points * outs), gathered = products;
  for_each_factor([&](int64_t node, int64_t weight, int64_t product) {
    products[product] += double(nodes[node]) * kernel[weight];
  });
  products = rounded(products, format.result_bits);

  std::vector<int> degrees(shape.targets);
  for (int edge = 0; edge < shape.num_edges; ++edge) {
    ++degrees[problem.edges[2 * edge + 1]];
  }
  for (int edge = 0; edge < shape.num_edges; ++edge) {
    const int64_t source = problem.edges[2 * edge],
                  target = problem.edges[2 * edge + 1];
    const double scale =
        shape.aggregation == Aggregation::kMean ? 1.0 / degrees[target] : 1;
    for (const Term& term :
         terms_at(shape.spline, &problem.pseudo[edge * dimensions])) {
      for (int64_t o = 0; o < outs; ++o) {
        const int64_t from = (source * points + term.point) * outs + o;
        const int64_t to = target * outs + o;
        if (!winners.empty() && winners[to] != edge) continue;
        results.output[to] += scale * term.weight * products[from];
        gathered[from] += scale * term.weight * problem.upstream[to];
        for (int d = 0; d < dimensions; ++d) {
          results.pseudo[edge * dimensions + d] +=
              scale * term.slopes[d] * products[from] * problem.upstream[to];
        }
      }
    }
  }
  gathered = rounded(gathered, format.factor_bits);
  for_each_factor([&](int64_t node, int64_t weight, int64_t product) {
    results.nodes[node] += gathered[product] * kernel[weight];
    results.kernel[weight] += gathered[product] * nodes[node];
  });
  for (auto* array : arrays) *array = rounded(*array, format.result_bits);
  return results;
}

}  // namespace keras_gdl::tests

#endif  // KERAS_GDL_TESTS_PLAIN_H_
