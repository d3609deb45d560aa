// Clusters from the cells of a grid, by a radix sort on one thread.

#include <cmath>
#include <limits>

#include "custom_ops/cpu/geometry/rounding.h"
#include "custom_ops/cpu/inputs.h"
#include "custom_ops/cpu/operation.h"
#include "custom_ops/cpu/ranges.h"

namespace keras_gdl::graph {
namespace {

// In cells. A point on a border may have been rounded to just below it, so it is moved
// up by the first, and by up to the second for its own rounding and for its corner's.
constexpr double kMargin = 1e-6, kMostSlack = 1e-4;
constexpr int kDigitBits = 11;

using Keys = std::vector<uint32_t>;

// One column of the positions, with its grid.
template <typename T>
struct Axis {
  const T* values;
  int64_t stride;
  double size;
  const double* origin;
  const Rounding<T>* rounding;  // Null in the files of 0.2.0.

  double slack(int64_t graph, double coordinate) const {
    return rounding ? rounding->slack(graph, coordinate, kMostSlack * size) : 0;
  }
  double operator[](int64_t node) const { return values[node * stride]; }
};

// Each node's cell, counted from the lowest that is occupied.
template <typename T>
Keys cells_along(const Axis<T>& axis, const Groups& graphs) {
  const int64_t nodes = graphs.numbers.size;
  std::vector<double> corners(
      graphs.count, axis.origin ? *axis.origin : std::numeric_limits<double>::max());
  for (int64_t node = 0; node < nodes && !axis.origin; ++node) {
    corners[graphs[node]] = std::min(corners[graphs[node]], axis[node]);
  }
  Keys cells(nodes);
  uint32_t lowest = std::numeric_limits<uint32_t>::max();
  for (int64_t node = 0; node < nodes; ++node) {
    const int64_t graph = graphs[node];
    const double slack = axis.slack(graph, axis[node]) +
                         (axis.origin ? 0 : axis.slack(graph, corners[graph]));
    const double place = (axis[node] - corners[graph] + slack) / axis.size + kMargin;
    require(
        std::abs(place) < kMaxCount + 1,
        "`positions` must be finite, and within 2,147,483,648 voxels of the origin.");
    const int64_t truncated = int64_t(place);
    cells[node] = uint32_t(truncated - (truncated > place) + kMaxCount + 1);
    lowest = std::min(lowest, cells[node]);
  }
  for (uint32_t& cell : cells) cell -= lowest;
  return cells;
}

// The nodes in the order of the keys so far, of which the last counts most.
class Ranking {
 public:
  explicit Ranking(int64_t nodes) : order_(nodes), spare_(nodes), ranks_(nodes) {
    std::iota(order_.begin(), order_.end(), 0);
  }

  void refine(const Keys& keys) {
    uint64_t bits = 0;
    for (const uint32_t key : keys) bits |= key;
    for (int shift = 0; bits >> shift; shift += kDigitBits) sort(keys, shift);
    for (size_t place = 0, rank = 0; place < order_.size(); ++place) {
      const int32_t node = order_[place], last = order_[place - (place > 0)];
      rank += (keys[node] != keys[last]) | (ranks_[node] != ranks_[last]);
      spare_[node] = int32_t(rank);
    }
    ranks_.swap(spare_);
  }

  // Equal for the nodes whose keys were all equal, and without gaps.
  const std::vector<int32_t>& ranks() const { return ranks_; }

 private:
  void sort(const Keys& keys, int shift) {
    const auto digit = [&](uint32_t key) {
      return key >> shift & ((1 << kDigitBits) - 1);
    };
    std::vector<int32_t> next((1 << kDigitBits) + 1);
    for (const uint32_t key : keys) ++next[digit(key) + 1];
    std::partial_sum(next.begin(), next.end(), next.begin());
    for (const int32_t node : order_) spare_[next[digit(keys[node])]++] = node;
    order_.swap(spare_);
  }

  std::vector<int32_t> order_, spare_, ranks_;
};

void cluster(Call& call, bool follows_rounding) {
  const Array positions = call.input("positions"), size = call.input("size");
  positions.require_shape("[num_nodes, dimensions]", {-1, -1});
  const int64_t nodes = checked_count(positions.shape[0], "nodes");
  const int64_t axes = positions.shape[1];
  require(axes > 0, "`positions` must have at least one column.");
  const std::optional<Array> origin = call.find("origin");
  size.require_shape("[dimensions]", {axes});
  if (origin) origin->require_shape("[dimensions]", {axes});
  const Groups graphs = read_graph_ids(call, nodes);

  Ranking ranking(nodes);
  with_float_type(positions.type, "positions", [&](auto value) {
    using T = decltype(value);
    const T* rows = positions.values<T>();
    const Rounding<T> rounding(rows, axes, graphs);
    for (int64_t axis = 0; axis < axes && nodes > 0; ++axis) {
      const double side = size.values<double>()[axis];
      require(side > 0, "`size` must be positive. Received: {}.", side);
      const double* corner = origin ? origin->values<double>() + axis : nullptr;
      const Axis<T> column{rows + axis, axes, side, corner,
                           follows_rounding ? &rounding : nullptr};
      ranking.refine(cells_along(column, graphs));
    }
  });
  if (graphs.numbers.data) {
    ranking.refine(Keys(graphs.numbers.begin(), graphs.numbers.end()));
  }
  std::copy_n(ranking.ranks().begin(), nodes, call.output<int64_t>(0, {nodes}));
}

Kernel voxel_clusters(const Attributes& attributes) {
  return [follows = attributes.later_integer("follows_rounding") != 0](Call& call) {
    cluster(call, follows);
  };
}

const Declaration kVoxelClusters({
    "VoxelClusters",
    {{"positions", kFloat, "NP"},
     {"size", kFloat64, "P"},
     {"origin", kFloat64, "P", kOptional},
     {"graph_ids", kInt64, "N", kOptional}},
    {{"clusters", kInt64, "N"}},
    {{"follows_rounding", Attribute::kInteger}},
    voxel_clusters,
});

}  // namespace
}  // namespace keras_gdl::graph
