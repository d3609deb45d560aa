// SplineConv and its gradients from the definition: one edge at a time, in double.
// It shares no code with the kernels.

#ifndef KERAS_GDL_TESTS_REFERENCE_H_
#define KERAS_GDL_TESTS_REFERENCE_H_

#include <cmath>
#include <vector>

#include "custom_ops/tests/problems.h"

namespace keras_gdl::tests {

// Piece `piece` of the cardinal B-spline, continued to all of [piece, piece + 1].
inline double cardinal(int degree, int piece, double t) {
  if (piece < 0 || piece > degree) return 0;
  if (degree == 0) return 1;
  return (t * cardinal(degree - 1, piece, t) +
          (degree + 1 - t) * cardinal(degree - 1, piece - 1, t - 1)) /
         degree;
}

struct Term {
  int64_t point = 0;
  double weight = 1;
  double slopes[kMaxDimensions] = {1, 1, 1, 1, 1};
};

template <typename T>
std::vector<Term> terms_at(const Spline& spline, const T* coordinates) {
  std::vector<Term> terms(1);
  const int degree = spline.degree;
  for (int axis = 0, stride = 1; axis < spline.dimensions;
       stride *= spline.size[axis++]) {
    const double u = coordinates[axis];
    const bool closed = spline.closed[axis];
    const int cells = spline.size[axis] - (closed ? 0 : degree);
    const double v = cells * (closed ? u - std::floor(u) : std::clamp(u, 0.0, 1.0));
    const int cell = std::isnan(v) ? 0 : std::min(int(v), cells - 1);
    const double rate = closed || !(u < 0 || u > 1) ? cells : 0;
    std::vector<Term> products;
    for (int s = 0; s <= degree; ++s) {
      const int piece = degree - s;
      const double t = v - cell + piece, value = cardinal(degree, piece, t);
      const double slope =
          cardinal(degree - 1, piece, t) - cardinal(degree - 1, piece - 1, t - 1);
      for (Term term : terms) {
        term.point += (cell + s) % spline.size[axis] * stride;
        term.weight *= value;
        for (int d = 0; d < spline.dimensions; ++d) {
          term.slopes[d] *= d == axis ? slope * rate : value;
        }
        products.push_back(term);
      }
    }
    terms = products;
  }
  return terms;
}

template <typename T>
Results<double> reference(const Problem<T>& problem) {
  const Shape& shape = problem.shape;
  const int64_t ins = shape.in_channels, outs = shape.out_channels;
  const int64_t dimensions = shape.spline.dimensions;
  const bool is_max = shape.aggregation == Aggregation::kMax;
  Results<double> results(shape);
  for (auto* array :
       {&results.output, &results.nodes, &results.pseudo, &results.kernel}) {
    array->assign(array->size(), 0);
  }
  std::vector<int> winners(results.output.size(), -1), degrees(shape.targets);
  for (int edge = 0; edge < shape.num_edges; ++edge)
    ++degrees[problem.edges[2 * edge + 1]];

  // Calls visit(channel, place in the kernel) for the weights that lead to an output.
  const auto for_each_weight = [&](const Term& term, int64_t out, const auto& visit) {
    if (shape.is_depthwise) return visit(out % outs, term.point * ins + out % outs);
    for (int64_t c = 0; c < ins; ++c)
      visit(c, (term.point * ins + c) * outs + out % outs);
  };
  // Calls visit(edge, terms, scale, first input, output) for each value of a message.
  const auto for_each_value = [&](const auto& visit) {
    for (int edge = 0; edge < shape.num_edges; ++edge) {
      const int64_t source = problem.edges[2 * edge],
                    target = problem.edges[2 * edge + 1];
      const auto terms = terms_at(shape.spline, &problem.pseudo[edge * dimensions]);
      const double scale =
          shape.aggregation == Aggregation::kMean ? 1.0 / degrees[target] : 1;
      for (int64_t signal = 0; signal < shape.signals; ++signal) {
        for (int64_t o = 0; o < outs; ++o) {
          visit(edge, terms, scale, (signal * shape.sources + source) * ins,
                (signal * shape.targets + target) * outs + o);
        }
      }
    }
  };
  for_each_value(
      [&](int edge, const auto& terms, double scale, int64_t in, int64_t out) {
        double message = 0;
        for (const Term& term : terms) {
          for_each_weight(term, out, [&](int64_t c, int64_t at) {
            message += scale * term.weight * problem.nodes[in + c] * problem.kernel[at];
          });
        }
        double& value = results.output[out];
        if (!is_max) {
          value += message;
        } else if (winners[out] < 0 || (!std::isnan(value) && !(message <= value))) {
          value = message;
          winners[out] = edge;
        }
      });
  for_each_value(
      [&](int edge, const auto& terms, double scale, int64_t in, int64_t out) {
        if (is_max && winners[out] != edge) return;
        const double upstream = scale * problem.upstream[out];
        for (const Term& term : terms) {
          for_each_weight(term, out, [&](int64_t c, int64_t at) {
            const double node = problem.nodes[in + c], weight = problem.kernel[at];
            results.nodes[in + c] += upstream * term.weight * weight;
            results.kernel[at] += upstream * term.weight * node;
            for (int d = 0; d < dimensions; ++d) {
              results.pseudo[edge * dimensions + d] +=
                  upstream * term.slopes[d] * node * weight;
            }
          });
        }
      });
  return results;
}

}  // namespace keras_gdl::tests

#endif  // KERAS_GDL_TESTS_REFERENCE_H_
