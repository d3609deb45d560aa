// A sparse matrix times `[nodes, ...]`, the step of Chebyshev's recurrence. Threads own
// ranges of targets, and take each one's edges in ascending order.

#include "custom_ops/cpu/inputs.h"
#include "custom_ops/cpu/lanes.h"
#include "custom_ops/cpu/long_sums.h"
#include "custom_ops/cpu/operation.h"
#include "custom_ops/cpu/ranges.h"

namespace keras_gdl::graph {
namespace {

template <typename T>
struct Product {
  const T* x;
  const int64_t* sources;
  const T* weights;
  int64_t width;

  void sum(Members::Rows edges, T* row) const {
    for_blocks<T, 8>(width, [&](auto block, int64_t first) {
      using Vector = typename decltype(block)::Vector;
      Vector sums[block.kVectors] = {};
      for (const int32_t edge : edges) {
        const T* values = x + sources[edge] * width + first;
        for (int v = 0; v < block.kVectors; ++v) {
          sums[v] += weights[edge] * load<Vector>(values + v * block.kLanes);
        }
      }
      for (int v = 0; v < block.kVectors; ++v)
        store(row + first + v * block.kLanes, sums[v]);
    });
  }
};

template <typename T>
void multiply(Call& call, const Array& x) {
  require(x.rank() >= 1, "`x` must have a row for each node. Received: a scalar.");
  const int64_t nodes = checked_count(x.shape[0], "nodes");
  const Span<int64_t> sources = read_indices(call.input("sources"), nodes).numbers;
  require_rows(call.input("targets"), sources.size, "edge");
  require_rows(call.input("weights"), sources.size, "edge");
  const Groups targets = read_indices(call.input("targets"), nodes);
  const T* weights = call.input("weights").values<T>();
  T* sums = call.output<T>(0, x.shape);
  if (!x.size()) return;

  const int64_t width = x.size() / nodes;
  const Product<T> product{x.values<T>(), sources.data, weights, width};
  const Members members(targets.numbers, nodes);
  const int64_t cost = (sources.size + nodes) * (width / 2 + 2);
  for_ranges(call.threads(), nodes, cost, [&](int64_t begin, int64_t end) {
    cpu::LongSums totals;
    for (int64_t node = begin; node < end; ++node) {
      const Members::Rows edges = members[node];
      T* row = sums + node * width;
      if (edges.size <= cpu::kShortSum) {
        product.sum(edges, row);
        continue;
      }
      totals.in_runs(edges.size, cpu::kShortSum, row, width,
                     [&](int64_t first, int64_t last) {
                       product.sum({edges.data + first, last - first}, row);
                     });
    }
  });
}

Kernel propagate(const Attributes&) {
  return [](Call& call) {
    const Array x = call.input("x");
    with_float_type(x.type, "x",
                    [&](auto value) { multiply<decltype(value)>(call, x); });
  };
}

const Declaration kPropagate({
    "Propagate",
    {{"x", kFloat, "*"},
     {"sources", kInt64, "E"},
     {"targets", kInt64, "E"},
     {"weights", kFloat, "E"}},
    {{"sums", kFloat, "*"}},
    {},
    propagate,
});

}  // namespace
}  // namespace keras_gdl::graph
