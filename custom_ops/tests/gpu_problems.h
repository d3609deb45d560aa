// The problems that reach the CUDA kernels' own corners.

#ifndef KERAS_GDL_TESTS_GPU_PROBLEMS_H_
#define KERAS_GDL_TESTS_GPU_PROBLEMS_H_

#include <vector>

#include "custom_ops/tests/problems.h"

namespace keras_gdl::tests {

inline std::vector<Recipe> gpu_recipes() {
  const Spline line{1, 1, {2}, {}}, dot{2, 2, {1, 1}, {true, true}};
  const Spline fine{2, 7, {12, 9}, {true, true}};
  std::vector<Recipe> all{
      {"several runs", {line, Aggregation::kMean, 3, 290, 290, 600, 5, 3}},
      {"rounds for the bias", {line, Aggregation::kSum, 15, 280, 280, 30, 1, 2}},
      {"one control point", {dot, Aggregation::kMax, 1, 1, 70, 100, 3, 2}},
      {"sources of many pairs", {fine, Aggregation::kSum, 1, 9, 9, 40, 9, 8}},
      {"windows in a tree", {line, Aggregation::kMax, 1, 2, 1, 1100, 1, 1}},
      {"root alone", {line, Aggregation::kMean, 2, 9, 9, 0, 5, 3}}};
  // Emulation is slow. Sum and mean differ in a factor alone, so they share the large
  // problems, and a small hub fills several windows.
  for (Recipe recipe : recipes(12)) {
    Shape& shape = recipe.shape;
    const int64_t terms = int64_t(shape.num_edges) * shape.spline.support();
    const bool is_large = terms > 3000 || shape.in_channels > 100;
    if (shape.aggregation == Aggregation::kSum && is_large) continue;
    if (recipe.hub_share > 0.5) shape.num_edges = 150;
    if (shape.spline.support() > 4096) shape.num_edges = 1;
    if (shape.spline.control_points() > 1000) shape.num_edges = 30;
    if (shape.in_channels > 200) shape.in_channels = 131, shape.out_channels = 70;
    all.push_back(recipe);
  }
  return all;
}

// Sizes on both sides of a strip, a step and a tile, with enough values that the
// largest error is no accident.
inline std::vector<Recipe> narrow_recipes() {
  const Spline plane{2, 1, {3, 3}, {false, true}}, line{1, 2, {4}, {}};
  return {{"tiles", {line, Aggregation::kMean, 1, 70, 70, 300, 75, 67}},
          {"few channels", {plane, Aggregation::kSum, 1, 300, 300, 900, 3, 17}, 0.2},
          {"few filters", {plane, Aggregation::kMax, 1, 40, 90, 300, 41, 7}}};
}

// One edge many times over, under max aggregation.
inline Problem<float> identical_edges() {
  const Spline spline{2, 2, {5, 2}, {false, true}};
  Problem<float> problem = make_problem<float>(
      {"ties", {spline, Aggregation::kMax, 1, 1, 1, 150, 40, 8}}, 0);
  for (size_t i = 0; i < problem.pseudo.size(); ++i) {
    problem.pseudo[i] = problem.pseudo[i % spline.dimensions];
  }
  return problem;
}

}  // namespace keras_gdl::tests

#endif  // KERAS_GDL_TESTS_GPU_PROBLEMS_H_
