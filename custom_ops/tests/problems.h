// Seeded problems for the kernel tests, with the memory that they need.

#ifndef KERAS_GDL_TESTS_PROBLEMS_H_
#define KERAS_GDL_TESTS_PROBLEMS_H_

#include <algorithm>
#include <cstring>
#include <limits>
#include <random>
#include <string>
#include <vector>

#include "custom_ops/convolution.h"

namespace keras_gdl::tests {

template <typename T>
struct Problem {
  std::string name;
  Shape shape;
  std::vector<T> nodes, pseudo, kernel, upstream;
  std::vector<int64_t> edges;

  Convolution<T> convolution() const {
    return {shape, nodes.data(), edges.data(), pseudo.data(), kernel.data()};
  }
};

// The arrays start as garbage, so that a value that nobody wrote is noticed.
template <typename T>
struct Results {
  explicit Results(const Shape& shape)
      : output(shape.output_size(), 1e9),
        nodes(shape.nodes_size(), 1e9),
        pseudo(shape.pseudo_size(), 1e9),
        kernel(shape.kernel_size(), 1e9),
        winners(shape.aggregation == Aggregation::kMax ? shape.aggregated_size() : 0,
                7) {}

  std::vector<T> output, nodes, pseudo, kernel;
  std::vector<int32_t> winners;
};

struct Recipe {
  std::string name;
  Shape shape;
  double hub_share = 0;  // Of the edges, into node 0; as many leave node 0.
  bool sorted = false;
  bool has_nan = false;
  double reach = 0.6;  // How far the coordinates lie from 0.5.
};

template <typename T>
Problem<T> make_problem(const Recipe& recipe, unsigned seed) {
  std::mt19937 random(seed);
  const auto uniform = [&] { return random() / 4294967296.0; };
  const auto values = [&](int64_t size, double low, double high) {
    std::vector<T> result(size);
    for (T& value : result) value = T(low + (high - low) * uniform());
    return result;
  };
  const Shape& shape = recipe.shape;
  Problem<T> problem{
      recipe.name,
      shape,
      values(shape.nodes_size(), -1, 1),
      values(shape.pseudo_size(), 0.5 - recipe.reach, 0.5 + recipe.reach),
      values(shape.kernel_size(), -1, 1),
      values(shape.output_size(), -1, 1),
      {}};
  for (int64_t edge = 0; edge < shape.num_edges; ++edge) {
    const auto pick = [&](int count) {
      return uniform() < recipe.hub_share ? 0 : int64_t(random() % count);
    };
    problem.edges.push_back(pick(shape.sources));
    problem.edges.push_back(recipe.sorted ? edge * shape.targets / shape.num_edges
                                          : pick(shape.targets));
  }
  if (recipe.has_nan) {
    problem.pseudo.front() = std::numeric_limits<T>::quiet_NaN();
    problem.pseudo.back() = std::numeric_limits<T>::infinity();
  }
  return problem;
}

// Shapes that reach the kernels' corners, then `random_count` small random ones.
inline std::vector<Recipe> recipes(int random_count) {
  const Spline line{1, 1, {3}, {false}}, plane{2, 1, {3, 4}, {false, true}};
  const Spline cubic{3, 3, {4, 5, 2}, {false, false, true}};
  const Spline largest{5, 7, {8, 2, 1, 2, 1}, {false, true, true, true, true}};
  const Spline fine{2, 2, {70, 50}, {true, false}};
  std::vector<Recipe> all;
  for (const auto how : {Aggregation::kSum, Aggregation::kMean, Aggregation::kMax}) {
    all.insert(all.end(), {{"no edges", {plane, how, 1, 5, 4, 0, 3, 2}},
                           {"no nodes", {plane, how, 1, 0, 0, 0, 3, 2}},
                           {"no signals", {plane, how, 0, 5, 4, 9, 3, 2}},
                           {"no channels", {plane, how, 1, 5, 4, 9, 0, 2}},
                           {"no filters", {plane, how, 1, 5, 4, 9, 3, 0}},
                           {"sorted", {plane, how, 2, 300, 280, 1500, 16, 32}, 0, true},
                           {"sparse", {line, how, 1, 3000, 2500, 40, 2, 3}},
                           {"hubs", {cubic, how, 2, 40, 30, 3000, 3, 5}, 0.8},
                           {"wide", {line, how, 1, 20, 24, 90, 300, 270}},
                           {"narrowing", {plane, how, 2, 50, 50, 200, 131, 5}},
                           {"largest basis", {largest, how, 1, 2, 2, 3, 2, 1}},
                           {"fine kernel", {fine, how, 1, 60, 60, 400, 3, 2}},
                           {"NaN", {plane, how, 1, 9, 9, 30, 3, 2}, 0, false, true}});
  }
  std::mt19937 random(1);
  const auto between = [&](int low, int high) {
    return low + int(random() % (high - low + 1));
  };
  for (int index = 0; index < random_count; ++index) {
    Spline spline{between(1, 4), 1, {}, {}};
    spline.degree = between(1, spline.dimensions > 2 ? 2 : kMaxDegree);
    for (int axis = 0; axis < spline.dimensions; ++axis) {
      spline.closed[axis] = between(0, 1);
      spline.size[axis] = between(1, 3) + (spline.closed[axis] ? 0 : spline.degree);
    }
    all.push_back({"random " + std::to_string(index),
                   {spline, Aggregation(index % 3), between(1, 3), between(1, 90),
                    between(1, 90), between(1, 300), between(1, 40), between(1, 40)},
                   between(0, 1) * 0.3});
  }
  return all;
}

}  // namespace keras_gdl::tests

#endif  // KERAS_GDL_TESTS_PROBLEMS_H_
