// Clusters around centres that lie a radius apart, as keras_gdl/ops/pooling/disks.py
// defines them. Threads share the edges' lengths, and one thread runs the rounds.

#include <cmath>
#include <limits>

#include "custom_ops/cpu/operation.h"
#include "custom_ops/cpu/ranges.h"

namespace keras_gdl::graph {
namespace {

constexpr int kRounds = 3;
constexpr int32_t kSteps = 1 << 14, kMostSteps = 1 << 30;
constexpr int64_t kGolden = 1327217885;

struct Link {
  int32_t source, target, square;
};

enum State : uint8_t { kUndecided, kCentre, kMember };

// Each edge's squared length, in steps of which the squared radius has kSteps.
template <typename T>
std::vector<int32_t> squares_of(const cpu::Threads& threads, const Array& positions,
                                Span<Edge> edges, double radius) {
  const T* rows = positions.values<T>();
  const int64_t axes = positions.shape[1], size = positions.size();
  const T* bad =
      std::find_if(rows, rows + size, [](T x) { return !(std::abs(x) <= T(1e15)); });
  if (bad != rows + size) {
    require(false,
            "`positions` must be finite, and within 1e15 of 0. Received: {} in row {}.",
            double(*bad), (bad - rows) / axes);
  }
  std::vector<int32_t> squares(edges.size);
  const double scale = kSteps / (radius * radius);
  for_ranges(threads, edges.size, 4 * axes * edges.size, [&](int64_t i, int64_t end) {
    for (; i < end; ++i) {
      const T *a = rows + edges[i].source * axes, *b = rows + edges[i].target * axes;
      double sum = 0;
      for (int64_t axis = 0; axis < axes; ++axis) {
        const double gap = double(a[axis]) - double(b[axis]);
        sum += gap * gap;
      }
      squares[i] = int32_t(std::min<double>(kMostSteps, sum * scale) + 0.5);
    }
  });
  return squares;
}

Sizes priorities_of(const Groups& graphs, Span<Edge> edges,
                    const std::vector<int32_t>& squares) {
  const int64_t nodes = graphs.numbers.size;
  Sizes priorities(nodes), firsts(graphs.count);
  for (int64_t i = 0; i < edges.size; ++i) priorities[edges[i].target] += squares[i];
  for (int64_t node = nodes - 1; node >= 0; --node) firsts[graphs[node]] = node;
  for (int64_t node = 0; node < nodes; ++node) {
    const int64_t scrambled = (node - firsts[graphs[node]]) * kGolden & kMaxCount;
    priorities[node] = priorities[node] % kSteps << 31 | scrambled;
  }
  return priorities;
}

// Whoever is no member afterwards is a centre.
std::vector<State> decide(std::vector<Link> links, const Sizes& priorities) {
  std::vector<State> states(priorities.size(), kUndecided);
  for (int round = 0; round < kRounds; ++round) {
    std::vector<uint8_t> is_outranked(states.size());
    for (const auto [source, target, _] : links) {
      const int64_t theirs = priorities[source], own = priorities[target];
      is_outranked[target] |= (states[source] == kUndecided) &
                              ((theirs > own) | ((theirs == own) & (source < target)));
    }
    for (size_t node = 0; node < states.size(); ++node) {
      if (states[node] == kUndecided && !is_outranked[node]) states[node] = kCentre;
    }
    for (const auto [source, target, _] : links) {
      const bool joins = (states[source] == kCentre) & (states[target] == kUndecided);
      states[target] = joins ? kMember : states[target];
    }
    size_t kept = 0;
    for (const Link link : links) {
      links[kept] = link;
      kept += states[link.target] == kUndecided;
    }
    links.resize(kept);
  }
  return states;
}

void cluster(Call& call, double radius) {
  const Array positions = call.input("positions");
  positions.require_shape("[num_nodes, dimensions]", {-1, -1});
  require(positions.shape[1] > 0, "`positions` must have at least one column.");
  const int64_t nodes = checked_count(positions.shape[0], "nodes");
  const Span<Edge> edges = read_edges(call, nodes);
  const Groups graphs = read_graph_ids(call, nodes);

  std::vector<int32_t> squares;
  with_float_type(positions.type, "positions", [&](auto value) {
    squares = squares_of<decltype(value)>(call.threads(), positions, edges, radius);
  });
  Sizes priorities;
  if (const std::optional<Array> given = call.find("priorities")) {
    require_rows(*given, nodes, "node");
    priorities.assign(given->values<int64_t>(), given->values<int64_t>() + nodes);
  } else {
    priorities = priorities_of(graphs, edges, squares);
  }

  const auto is_near = [](int32_t square) { return square <= kSteps; };
  std::vector<Link> links(std::count_if(squares.begin(), squares.end(), is_near) + 1);
  for (int64_t i = 0, kept = 0; i < edges.size; ++i) {
    links[kept] = {int32_t(edges[i].source), int32_t(edges[i].target), squares[i]};
    kept += is_near(squares[i]);
  }
  links.pop_back();
  const std::vector<State> states = decide(links, priorities);

  constexpr int64_t kNone = std::numeric_limits<int64_t>::max();
  Sizes nearest(nodes, kNone);
  for (const auto [source, target, square] : links) {
    const int64_t key =
        states[source] == kMember ? kNone : int64_t(square) << 31 | source;
    nearest[target] = std::min(nearest[target], key);
  }
  const int64_t count = nodes - std::count(states.begin(), states.end(), kMember);
  int64_t* clusters = call.output<int64_t>(0, {nodes});
  int64_t* centres = call.output<int64_t>(1, {count});
  int64_t* inherited = call.output<int64_t>(2, {count});
  for (int64_t node = 0, next = 0; node < nodes; ++node) {
    if (states[node] == kMember) continue;
    centres[next] = node;
    inherited[next] = priorities[node];
    clusters[node] = next++;
  }
  for (int64_t node = 0; node < nodes; ++node) {
    if (states[node] == kMember) clusters[node] = clusters[nearest[node] & kMaxCount];
  }
}

Kernel disk_clusters(const Attributes& attributes) {
  const double radius = attributes.real("radius");
  require(radius > 0 && std::isfinite(radius),
          "`radius` must be positive and finite. Received: {}.", radius);
  return [radius](Call& call) { cluster(call, radius); };
}

const Declaration kDiskClusters({
    "DiskClusters",
    {{"positions", kFloat, "NP"},
     {"edges", kInt64, "E2"},
     {"graph_ids", kInt64, "N", kOptional},
     {"priorities", kInt64, "N", kOptional}},
    {{"clusters", kInt64, "N"}, {"centres", kInt64, "M"}, {"inherited", kInt64, "M"}},
    {{"radius", Attribute::kReal}},
    disk_clusters,
});

}  // namespace
}  // namespace keras_gdl::graph
