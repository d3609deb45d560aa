// Pseudo-coordinates. Threads own ranges of edges; one thread finds the largest
// extents.

#include <cmath>

#include "custom_ops/cpu/inputs.h"
#include "custom_ops/cpu/lanes.h"
#include "custom_ops/cpu/operation.h"
#include "custom_ops/cpu/ranges.h"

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

// Of two magnitudes, whose bits are ordered as they are, with NaN above all.
template <typename T>
T larger(T a, T b) {
  const Bits<T> bits = std::max(load<Bits<T>>(&a), load<Bits<T>>(&b));
  return load<T>(&bits);
}

// Of a ratio in [-1, 1].
double arctan(double ratio) { return std::atan(ratio); }

// Formula 4.4.49 of Abramowitz and Stegun, which is within float32's rounding.
float arctan(float ratio) {
  float sum = 0;
  for (const float term :
       {0.0028662257f, -0.0161657367f, 0.0429096138f, -0.0752896400f, 0.1065626393f,
        -0.1420889944f, 0.1999355085f, -0.3333314528f, 1.f}) {
    sum = sum * (ratio * ratio) + term;
  }
  return sum * ratio;
}

// The angle of (x, y) as a share of the full circle, and 0 at the origin. It selects by
// indexing, as branches on directions can't be predicted.
template <typename T>
T turns(T y, T x) {
  const int is_steep = std::abs(y) > std::abs(x);
  const T sides[] = {x, y, -x}, run = sides[is_steep], rise = sides[is_steep + 1];
  const T quarters = T(is_steep + 2 * (run < 0));
  const T share = arctan(rise / (run == 0 ? 1 : run)) / T(2 * M_PI) + quarters / 4;
  constexpr T kWraps[] = {0, 1};
  return share + kWraps[share < 0];
}

// Makes the usual numbers of axes constants, so that loops over them unroll.
template <typename Work>
void with_axes(int64_t axes, const Work& work) {
  if (axes == 2) return work(std::integral_constant<int64_t, 2>());
  if (axes == 3) return work(std::integral_constant<int64_t, 3>());
  work(axes);
}

// Writes an edge's coordinates, not yet scaled, and returns its extent.
template <typename T, typename Count, typename Offset>
T measure(Kind kind, Count axes, const Offset& offset, T* row) {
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
  return row[0] = std::abs(std::sqrt(extent));  // NaN has a sign.
}

// For each node, what the edges that end there are divided by.
template <typename T>
std::vector<T> divisors(const Options& options, Span<Edge> edges,
                        const std::vector<T>& extents, const Groups& graphs) {
  const int64_t nodes = graphs.numbers.size;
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

  const auto scale = [kind](auto axes, T divisor, T* row) {
    if (kind != Kind::kCartesian) return void(row[0] /= divisor);
    for (int64_t axis = 0; axis < axes; ++axis) {
      row[axis] = row[axis] / (2 * divisor) + T(0.5);
    }
  };
  const bool is_fixed = options.scale == Scale::kFixed;
  std::vector<T> extents(is_fixed ? 0 : edges.size);
  const int64_t cost = edges.size * axes * (kind >= Kind::kPolar ? 16 : 4);
  for_ranges(call.threads(), edges.size, cost, [&](int64_t begin, int64_t end) {
    with_axes(axes, [&](auto axes) {
      for (int64_t edge = begin; edge < end; ++edge) {
        const Position* source = positions + edges[edge].source * axes;
        const Position* target = positions + edges[edge].target * axes;
        if (options.flip) std::swap(source, target);
        const auto offset = [&](int64_t axis) {
          return T(source[axis] - target[axis]);
        };
        T* row = pseudo + edge * columns;
        const T extent = measure(kind, axes, offset, row);
        is_fixed ? scale(axes, T(options.divisor), row) : void(extents[edge] = extent);
      }
    });
  });

  if (is_fixed) return;
  const std::vector<T> by = divisors(options, edges, extents, graphs);
  for_ranges(call.threads(), edges.size, 2 * edges.size * columns,
             [&](int64_t begin, int64_t end) {
               with_axes(axes, [&](auto axes) {
                 for (int64_t edge = begin; edge < end; ++edge) {
                   scale(axes, by[edges[edge].target], pseudo + edge * columns);
                 }
               });
             });
}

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

const Declaration kEdgeCoordinates({
    "EdgeCoordinates",
    {{"positions", kFloat, "NP"},
     {"edges", kInt64, "E2"},
     {"graph_ids", kInt64, "N", kOptional}},
    {{"pseudo", kChosenFloat, "ED"}},
    {{"kind", Attribute::kText},
     {"scale", Attribute::kText},
     {"divisor", Attribute::kReal},
     {"flip", Attribute::kInteger}},
    edge_coordinates,
});

}  // namespace
}  // namespace keras_gdl::graph
