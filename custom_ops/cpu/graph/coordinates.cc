// Pseudo-coordinates. Threads own ranges of edges; one thread finds the largest
// extents.

#include <cmath>

#include "custom_ops/cpu/graph/inputs.h"
#include "custom_ops/cpu/graph/operations.h"
#include "custom_ops/cpu/graph/ranges.h"

namespace keras_gdl::graph {
namespace {

enum class Kind { kCartesian, kDistance, kPolar, kSpherical };
enum class Scale { kGraph, kNode, kFixed };

struct Options {
  Kind kind;
  Scale scale;
  double divisor;
  bool flip;
};

// Of two values that aren't negative. NaN wins.
template <typename T>
T larger(T a, T b) {
  return a + b != a + b ? a + b : std::max(a, b);
}

// The angle of (x, y) as a share of the full circle, and 0 at the origin.
template <typename T>
T turns(T y, T x) {
  const bool is_steep = std::abs(y) > std::abs(x);
  const T run = is_steep ? y : x;
  const T ratio = (is_steep ? -x : y) / (run == 0 ? 1 : run);
  const T quarters = T(is_steep + 2 * (run < 0));
  const T share = std::atan(ratio) / T(2 * M_PI) + quarters / 4;
  return share + T(share < 0);
}

// Writes an edge's coordinates, not yet scaled, and returns its extent.
template <typename T, typename Offset>
T measure(Kind kind, int64_t axes, const Offset& offset, T* row) {
  T extent = 0;
  if (kind == Kind::kCartesian) {
    for (int64_t axis = 0; axis < axes; ++axis) {
      row[axis] = offset(axis);
      extent = larger(extent, std::abs(row[axis]));
    }
    return extent;
  }
  for (int64_t axis = 0; axis < axes; ++axis) extent += offset(axis) * offset(axis);
  if (kind != Kind::kDistance) {
    const T x = offset(0), y = offset(1);
    row[1] = turns(y, x);
    if (kind == Kind::kSpherical)
      row[2] = 2 * turns(std::sqrt(x * x + y * y), offset(2));
  }
  return row[0] = std::sqrt(extent);
}

// For each node, what the edges that end there are divided by.
template <typename T>
std::vector<T> divisors(const Options& options, Span<Edge> edges,
                        const std::vector<T>& extents, const Groups& graphs) {
  const int64_t nodes = graphs.numbers.size;
  if (options.scale == Scale::kFixed) return std::vector<T>(nodes, T(options.divisor));
  std::vector<T> of_node(nodes);
  for (int64_t edge = 0; edge < edges.size; ++edge) {
    T& largest = of_node[edges[edge].target];
    largest = larger(largest, extents[edge]);
  }
  if (options.scale == Scale::kGraph) {
    std::vector<T> of_graph(graphs.count);
    for (int64_t node = 0; node < nodes; ++node) {
      of_graph[graphs[node]] = larger(of_graph[graphs[node]], of_node[node]);
    }
    for (int64_t node = 0; node < nodes; ++node) of_node[node] = of_graph[graphs[node]];
  }
  std::replace(of_node.begin(), of_node.end(), T(0), T(1));
  return of_node;
}

// Positions may be wider than the result, as they may be far from the origin.
template <typename Position, typename T>
void compute(Call& call, const Options& options, const Array& array) {
  const Kind kind = options.kind;
  const int64_t nodes = checked_count(array.shape[0], "nodes"), axes = array.shape[1];
  const Position* positions = array.values<Position>();
  const Span<Edge> edges = read_edges(call, nodes);
  const Groups graphs = read_graph_ids(call, nodes);
  const int64_t columns = kind == Kind::kDistance ? 1 : axes;
  T* pseudo = call.output<T>(0, {edges.size, columns});

  std::vector<T> extents(edges.size);
  const int64_t cost = edges.size * axes * (kind >= Kind::kPolar ? 16 : 2);
  for_ranges(call.threads(), edges.size, cost, [&](int64_t begin, int64_t end) {
    for (int64_t edge = begin; edge < end; ++edge) {
      const Position* source = positions + edges[edge].source * axes;
      const Position* target = positions + edges[edge].target * axes;
      if (options.flip) std::swap(source, target);
      const auto offset = [&](int64_t axis) { return T(source[axis] - target[axis]); };
      extents[edge] = measure(kind, axes, offset, pseudo + edge * columns);
    }
  });

  const std::vector<T> by = divisors(options, edges, extents, graphs);
  for_ranges(call.threads(), edges.size, edges.size * columns,
             [&](int64_t begin, int64_t end) {
               for (int64_t edge = begin; edge < end; ++edge) {
                 T* row = pseudo + edge * columns;
                 const T divisor = by[edges[edge].target];
                 if (kind != Kind::kCartesian) {
                   row[0] /= divisor;
                   continue;
                 }
                 for (int64_t axis = 0; axis < axes; ++axis) {
                   row[axis] = row[axis] / (2 * divisor) + T(0.5);
                 }
               }
             });
}

}  // namespace

Kernel edge_coordinates(const Attributes& attributes) {
  const Options options{
      Kind(attributes.choice("kind", {"cartesian", "distance", "polar", "spherical"})),
      Scale(attributes.choice("scale", {"graph", "node", "fixed"})),
      attributes.real("divisor"), attributes.integer("flip") != 0};
  require(options.scale != Scale::kFixed || options.divisor > 0,
          "`divisor` must be positive. Received: {}.", options.divisor);
  return [options](Call& call) {
    const Array positions = call.input("positions");
    const int64_t axes = options.kind == Kind::kPolar       ? 2
                         : options.kind == Kind::kSpherical ? 3
                                                            : -1;
    positions.require_shape("[num_nodes, dimensions]", {-1, axes});
    require(positions.shape[1] > 0, "`positions` must have at least one column.");
    with_float_type(positions.type, "positions", [&](auto position) {
      with_float_type(call.output_type(0), "pseudo", [&](auto result) {
        compute<decltype(position), decltype(result)>(call, options, positions);
      });
    });
  };
}

}  // namespace keras_gdl::graph
