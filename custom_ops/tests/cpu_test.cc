// Holds the CPU kernels to the reference, at each vector width that this processor can
// run. For the slow sanitizers, `--in-turns` gives each problem one type and width.

#include "custom_ops/cpu/geometry/packets.h"
#include "custom_ops/cpu/spline/microkernels.h"
#include "custom_ops/tests/checks.h"
#include "custom_ops/tests/whole_layer.h"

namespace keras_gdl::tests {

// Shapes that reach the corners of the plan, the routes and the schedules.
std::vector<Recipe> cpu_recipes() {
  const Spline line{1, 1, {2}, {false}}, plane{2, 1, {3, 4}, {false, true}};
  const Spline wrapped{2, 3, {1, 2}, {true, true}};
  const Spline cell{3, 1, {2, 2, 2}, {}}, cube{3, 1, {6, 5, 7}, {false, true, false}};
  const Spline fine{3, 1, {25, 25, 25}, {}};
  std::vector<Recipe> all = recipes(30);
  for (const auto how : {Aggregation::kSum, Aggregation::kMean, Aggregation::kMax}) {
    all.insert(all.end(),
               {{"several groups", {line, how, 1, 2100, 2100, 7000, 2, 3}},
                {"groups of signals", {line, how, 9, 300, 300, 1300, 3, 2}, 0, true},
                {"cut buckets", {plane, how, 1, 700, 700, 20000, 2, 2}, 0.6},
                {"long rows", {wrapped, how, 1, 8, 8, 900, 2, 2}, 0.9},
                {"one channel", {plane, how, 1, 70, 70, 400, 1, 32}},
                {"several bands", {line, how, 1, 14, 14, 20, 290, 280}},
                {"joined", {line, how, 2, 430, 430, 900, 70, 7}},
                {"joined, bipartite", {line, how, 1, 90, 50, 200, 200, 37}},
                {"root alone", {plane, how, 1, 9, 9, 0, 5, 3}},
                {"one cell", {cell, how, 1, 300, 300, 3000, 20, 9}, 0, true},
                {"one cell, hubs", {cell, how, 2, 30, 30, 900, 50, 17}, 0.5},
                {"several words", {cube, how, 1, 120, 120, 900, 5, 18}, 0.3},
                {"few used points",
                 {fine, how, 1, 900, 900, 3000, 3, 2},
                 0,
                 true,
                 false,
                 0.03},
                {"few used, wide",
                 {fine, how, 1, 900, 900, 3000, 1, 70},
                 0,
                 false,
                 false,
                 0.03},
                {"wide groups", {line, how, 1, 2100, 2100, 7000, 2, 65}},
                {"wide, cut buckets", {plane, how, 1, 300, 300, 12000, 1, 65}, 0.6}});
  }
  for (size_t index = 0, full = all.size(); index < full; ++index) {
    Recipe recipe = all[index];
    recipe.name += ", depthwise";
    recipe.shape.is_depthwise = true;
    recipe.shape.out_channels = recipe.shape.in_channels;
    all.push_back(recipe);
  }
  return all;
}

using Widths = std::vector<const cpu::VectorWidth*>;

template <typename T>
void check(Checks& checks, const Recipe& recipe, unsigned seed, const Widths& widths) {
  const Problem<T> problem = make_problem<T>(recipe, seed);
  const bool is_separable = recipe.shape.is_depthwise && seed % 7 < 4;
  const WholeLayer<T> layer(problem, Activation(seed / 2 % 3),
                            is_separable * (1 + seed * 5 % 80));
  const Results<double> bare = reference(problem);
  const Results<double> whole = layer.expected(bare.output, layer.solve(2, 0));
  for (const cpu::VectorWidth* width : widths) {
    cpu::chosen_width() = width;
    const std::string name = recipe.name + ", " + width->floats.name;
    checks.expect_close(solve_on_cpu(problem, 3), bare, name);
    const Results<T> planned = layer.solve(1, cpu::kTrainingBudget);
    checks.expect_close(planned, whole, name + ", whole");
    // Other threads take other schedules, and no budget leaves the tiles unexpanded.
    checks.expect_same_bits(planned, layer.solve(32, cpu::kTrainingBudget), name);
    if (width == widths[0]) checks.expect_same_bits(planned, layer.solve(2, 0), name);
  }
}

void check_all(Checks& checks, bool in_turns) {
  const Widths& all = cpu::vector_widths();
  unsigned seed = 0;
  for (Recipe recipe : cpu_recipes()) {
    if (seed % 2) recipe.shape.targets = recipe.shape.sources;
    ++seed;
    const Widths widths = in_turns ? Widths{all[seed % all.size()]} : all;
    if (!in_turns || seed % 5) check<float>(checks, recipe, seed, widths);
    if (!in_turns || seed % 5 == 0) check<double>(checks, recipe, seed, widths);
  }
}

// Slices are padded with weights of 0, which must not meet a real row.
void check_nan_stays_in_its_row(Checks& checks) {
  for (const Recipe& recipe : cpu_recipes()) {
    const Shape& shape = recipe.shape;
    if (shape.is_trivial() || recipe.has_nan || shape.spline.support() > 64) continue;
    Problem<float> problem = make_problem<float>(recipe, 0);
    const int64_t source = problem.edges[2 * (shape.num_edges - 1)];
    problem.nodes[source * shape.in_channels] = NAN;
    std::vector<bool> expected(int64_t(shape.signals) * shape.targets);
    for (int edge = 0; edge < shape.num_edges; ++edge) {
      if (problem.edges[2 * edge] == source)
        expected[problem.edges[2 * edge + 1]] = true;
    }
    const std::vector<float> output = solve_on_cpu(problem, 2).output;
    bool is_right = true;
    for (size_t at = 0; at < output.size(); ++at) {
      is_right &= std::isnan(output[at]) ==
                  (expected[at / shape.out_channels] &&
                   (!shape.is_depthwise || at % shape.out_channels == 0));
    }
    checks.expect(is_right, recipe.name + ": NaN reaches its targets alone");
  }
}

// On a lattice, whose distances are exact and full of ties.
void check_packets(Checks& checks, int axes, int k, float squared_radius) {
  constexpr int kPoints = 300;
  std::mt19937 random(k);
  std::vector<float> rows(kPoints * axes), scratch(8 * axes);
  for (float& value : rows) value = random() % 7;
  const graph::Forest<float> forest(
      {rows.data(), kPoints, axes, {{nullptr, kPoints}, 1}}, threads_for(1));
  std::vector<int32_t> expected, found(kPoints * k);
  for (int slot = 0; slot < kPoints; ++slot) {
    std::vector<std::pair<float, int>> sources;
    for (int source = 0; source < kPoints; ++source) {
      float square = 0;
      for (int axis = 0; axis < axes; ++axis) {
        square += std::pow(rows[source * axes + axis] - forest.column(axis)[slot], 2);
      }
      sources.emplace_back(square, square <= squared_radius ? source : -1);
    }
    std::sort(sources.begin(), sources.end());
    for (int rank = 0; rank < k; ++rank) expected.push_back(sources[rank].second);
  }
  for (const cpu::VectorWidth* width : cpu::vector_widths()) {
    cpu::chosen_width() = width;
    graph::search_packets({forest, 0, forest, 0, kPoints, k, squared_radius,
                           scratch.data(), found.data()});
    checks.expect(found == expected, std::string("the search, ") + width->floats.name);
  }
}

}  // namespace keras_gdl::tests

int main(int count, char** arguments) {
  using namespace keras_gdl::tests;
  Checks checks;
  check_all(checks, count > 1 && arguments[1] == std::string("--in-turns"));
  check_nan_stays_in_its_row(checks);
  check_packets(checks, 3, 17, INFINITY);
  check_packets(checks, 2, 65, 4);
  check_packets(checks, 5, 1, 0);
  checks.expect_bad_edges_refused(
      [](const auto& problem) { solve_on_cpu(problem, 2); });
  for (const auto* width : keras_gdl::cpu::vector_widths()) {
    std::printf("%s\n", width->floats.name);
  }
  return checks.exit_status();
}
