// Holds the CUDA kernels to the reference and to the CPU, on the built-in problems.

#ifndef KERAS_GDL_TESTS_GPU_CHECKS_H_
#define KERAS_GDL_TESTS_GPU_CHECKS_H_

#include "custom_ops/tests/checks.h"
#include "custom_ops/tests/gpu_problems.h"
#include "custom_ops/tests/on_gpu.h"
#include "custom_ops/tests/plain.h"
#include "custom_ops/tests/whole_layer.h"

namespace keras_gdl::tests {

// Three streams, which the emulator runs in three orders, must give the same bits. So
// must passes that plan for themselves.
template <typename T, typename X = T>
Results<T> solve_thrice(Checks& checks, const Problem<T>& problem,
                        GpuOptions<T> options = {}) {
  const Results<T> results = OnGpu<T, X>(problem, options).solve();
  for (const bool shares_plan : {true, false}) {
    options.shares_plan = shares_plan;
    checks.expect_same_bits(results, OnGpu<T, X>(problem, options).solve(),
                            problem.name);
  }
  return results;
}

// Three parts, narrow bands, and few signals at a time.
inline gpu::Limits tight_limits(const Shape& shape, bool holds_parts) {
  const int terms = shape.num_edges * shape.spline.support();
  if (!holds_parts) return {2 * terms / 5, 0, 0};
  return {2 * terms / 5, gpu::Limits().plan_bytes, 110 * terms};
}

inline void check_recipes(Checks& checks) {
  unsigned seed = 0;
  for (Recipe recipe : gpu_recipes()) {
    if (++seed % 2) recipe.shape.targets = recipe.shape.sources;
    const Problem<float> single = make_problem<float>(recipe, seed);
    const bool repeats = recipe.shape.spline.support() <= 64;
    checks.expect_close(
        repeats ? solve_thrice(checks, single) : OnGpu<float>(single).solve(),
        reference(single), recipe.name);

    const Problem<double> precise = make_problem<double>(recipe, seed);
    const WholeLayer<double> layer(precise, Activation(seed / 2 % 3));
    const std::vector<double> bare = reference(precise).output;
    for (const gpu::Limits& limits :
         {gpu::Limits(), tight_limits(recipe.shape, seed / 2 % 2)}) {
      const Results<double> results =
          OnGpu<double>(precise, {gpu::Product::kScalar, limits, layer.finish()})
              .solve();
      checks.expect_close(results, layer.expected(bare, results),
                          recipe.name + ", whole");
      if (!repeats) break;
    }
  }
}

// Every other layer is separable.
inline void check_depthwise(Checks& checks) {
  unsigned seed = 0;
  for (Recipe recipe : gpu_recipes()) {
    Shape& shape = recipe.shape;
    if (shape.spline.support() > 64) continue;
    const int filters = ++seed % 2 ? shape.out_channels : 0;
    if (seed % 3) shape.targets = shape.sources;
    shape.is_depthwise = true;
    shape.out_channels = shape.in_channels;
    const Problem<double> problem = make_problem<double>(recipe, seed);
    const WholeLayer<double> layer(problem, Activation(seed / 2 % 3), filters);
    const gpu::Limits limits =
        seed % 4 < 2 ? gpu::Limits() : tight_limits(shape, seed % 5);
    const Results<double> results =
        OnGpu<double>(layer.problem(), {gpu::Product::kScalar, limits, layer.finish()})
            .solve();
    checks.expect_close(results, layer.expected(reference(problem).output, results),
                        recipe.name + ", depthwise");
  }
}

template <typename X>
void check_narrow_depthwise(Checks& checks, const std::string& name, Format format) {
  for (const int filters : {0, 20}) {
    const Spline plane{2, 1, {3, 3}, {false, true}};
    const Shape shape{plane, Aggregation::kMean, 1, 40, 40, 200, 18, 18, true};
    Problem<float> problem = make_problem<float>({name + ", depthwise", shape, 0.2}, 0);
    for (float& value : problem.nodes) value = float(X(value));
    const WholeLayer<float> layer(problem, Activation::kElu, filters);
    const Results<float> results = solve_thrice<float, X>(
        checks, layer.problem(), {gpu::Product::kTensorCores, {}, layer.finish()});
    checks.expect_close(results, layer.expected(reference(problem).output, results),
                        problem.name, std::ldexp(16, -format.factor_bits));
  }
}

template <typename X>
void check_format(Checks& checks, const std::string& name, Format format) {
  check_narrow_depthwise<X>(checks, name, format);
  for (const Recipe& recipe : narrow_recipes()) {
    Problem<float> problem = make_problem<float>(recipe, 0);
    for (auto* features : {&problem.nodes, &problem.upstream}) {
      for (float& value : *features) value = float(X(value));
    }
    const std::string what = recipe.name + ", " + name;
    const auto check = [&](const Results<float>& results) {
      const Results<float> cpu = solve_on_cpu(problem, 1, results.winners.data());
      checks.expect_within_twice(
          results, solve_plainly(problem, format, results.winners), cpu, what);
      checks.expect_most_winners(results, cpu, 0.02, what);
    };
    check(solve_thrice<float, X>(checks, problem, {gpu::Product::kTensorCores}));
    check(OnGpu<float, X>(problem).solve());
    if (recipe.shape.aggregation == Aggregation::kMax) continue;

    const WholeLayer<float> layer(problem, Activation::kElu);
    const Results<float> whole =
        OnGpu<float, X>(problem, {gpu::Product::kTensorCores,
                                  tight_limits(recipe.shape, true), layer.finish()})
            .solve();
    checks.expect_close(whole, layer.expected(reference(problem).output, whole),
                        what + ", whole", std::ldexp(16, -format.factor_bits));
  }
}

inline void check_ties(Checks& checks) {
  const Problem<float> problem = identical_edges();
  for (const gpu::Limits& limits : {gpu::Limits(), tight_limits(problem.shape, true)}) {
    const std::vector<int32_t> winners =
        solve_thrice(checks, problem, {gpu::Product::kTensorCores, limits}).winners;
    checks.expect(winners == std::vector<int32_t>(winners.size(), 0),
                  "a tie goes to the first edge");
  }
}

// The rows of a tile share their products' instructions, and must share nothing else.
inline void check_nan_stays_in_its_row(Checks& checks) {
  for (const Recipe& recipe : narrow_recipes()) {
    Problem<float> problem = make_problem<float>(recipe, 0);
    problem.nodes[problem.edges[2] * recipe.shape.in_channels] = NAN;
    checks.expect_close(OnGpu<float>(problem, {gpu::Product::kTensorCores}).solve(),
                        reference(problem), recipe.name + ", with a NaN", 1e-2);
  }
}

inline void check_all(Checks& checks) {
  check_recipes(checks);
  check_depthwise(checks);
  check_format<float>(checks, "TF32", {11, 24});
  check_format<__half>(checks, "float16", {11, 11});
  check_format<__nv_bfloat16>(checks, "bfloat16", {8, 8});
  check_ties(checks);
  check_nan_stays_in_its_row(checks);
  GpuOptions<float> alone;
  alone.shares_plan = false;
  checks.expect_bad_edges_refused([](const auto& bad) { OnGpu<float>(bad).plan(); });
  checks.expect_bad_edges_refused(
      [&](const auto& bad) { OnGpu<float>(bad, alone).forward(); });
  checks.expect_bad_edges_refused(
      [&](const auto& bad) { OnGpu<float>(bad, alone).backward(); });
}

}  // namespace keras_gdl::tests

#endif  // KERAS_GDL_TESTS_GPU_CHECKS_H_
