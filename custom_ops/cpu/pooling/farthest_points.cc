// Farthest-point clusters. Threads own whole graphs, as each centre depends on the
// last.
//
// Every cell knows its point that is farthest from the centres. A new centre changes
// nothing in a cell whose box is at least that far away, so it visits few.

#include <limits>

#include "custom_ops/cpu/geometry/forest.h"
#include "custom_ops/cpu/operation.h"
#include "custom_ops/cpu/ranges.h"

namespace keras_gdl::graph {
namespace {

struct Ratio {
  int64_t numerator, denominator;
};

template <typename T, typename Count>
class Sampler {
 public:
  Sampler(const Forest<T>& forest, const Points<T>& points, Count axes)
      : forest_(forest),
        rows_(points.rows),
        axes_(axes),
        squares_(points.count, kInfinity),
        clusters_(points.count),
        farthest_(forest.cells(), {kInfinity, 0}) {}

  // Returns the number of centres, which is lower if the tree has fewer places.
  int32_t pick(int32_t root, int64_t wanted) {
    farthest_[root].index = forest_[root].lowest;
    int32_t count = 0;
    while (count < wanted && farthest_[root].square > 0) {
      claim(root, rows_ + int64_t(farthest_[root].index) * axes_, count++);
    }
    return count;
  }

  // Counted within its tree.
  int32_t cluster(int64_t slot) const { return clusters_[slot]; }

 private:
  static constexpr T kInfinity = std::numeric_limits<T>::infinity();

  struct Point {
    T square;
    int32_t index;

    bool beats(const Point& other) const {
      return (square > other.square) |
             ((square == other.square) & (index < other.index));
    }
  };

  // Gives a centre the cell's points that are nearer to it than to the earlier ones.
  void claim(int32_t number, const T* centre, int32_t cluster) {
    const auto& cell = forest_[number];
    if (cell.child) {
      const Lanes<T, 2> squares = forest_.to_children(cell, centre, axes_);
      const Point* of = &farthest_[cell.child];
      if (squares[0] < of[0].square) claim(cell.child, centre, cluster);
      if (squares[1] < of[1].square) claim(cell.child + 1, centre, cluster);
      farthest_[number] = of[of[1].beats(of[0])];
      return;
    }
    T squares[Forest<T>::kLeafSize];
    forest_.to_points(cell, centre, axes_, squares);
    T* const known = squares_.data() + cell.begin;
    int32_t* const clusters = clusters_.data() + cell.begin;
    const int size = cell.size();
    // As integers, squares have the same order, and the compiler finds their maximum in
    // vectors.
    Bits<T> largest = 0;
    for (int place = 0; place < size; ++place) {
      const T before = known[place], square = std::min(before, squares[place]);
      clusters[place] += (cluster - clusters[place]) & -(square < before);
      known[place] = square;
      largest = std::max(largest, load<Bits<T>>(&square));
    }
    // A leaf's indices ascend, so the first of the largest wins.
    int best = 0;
    while (load<Bits<T>>(known + best) != largest) ++best;
    farthest_[number] = {known[best], forest_.index(cell.begin + best)};
  }

  const Forest<T>& forest_;
  const T* rows_;
  const Count axes_;
  // For each slot, its nearest centre so far.
  std::vector<T> squares_;
  std::vector<int32_t> clusters_;
  std::vector<Point> farthest_;
};

template <typename T>
void cluster(Call& call, const Ratio& ratio) {
  const Points<T> points = read_points<T>(call, "positions", "graph_ids", -1);
  const Forest<T> forest(points, call.threads());
  int64_t* clusters = call.output<int64_t>(0, {points.count});
  with_three_axes_known(points.axes, [&](auto axes) {
    Sampler<T, decltype(axes)> sampler(forest, points, axes);
    std::vector<int32_t> counts(forest.trees());
    const int64_t cost = 64 * points.count * points.axes;
    for_ranges(call.threads(), forest.trees(), cost, [&](int64_t begin, int64_t end) {
      for (int32_t root = int32_t(begin); root < end; ++root) {
        const int64_t share = forest[root].size() * ratio.numerator;
        counts[root] = sampler.pick(root, (share - 1) / ratio.denominator + 1);
      }
    });
    for (int32_t root = 0, first = 0; root < forest.trees(); first += counts[root++]) {
      for (int32_t slot = forest[root].begin; slot < forest[root].end; ++slot) {
        clusters[forest.index(slot)] = first + sampler.cluster(slot);
      }
    }
  });
}

Kernel farthest_point_clusters(const Attributes& attributes) {
  const Ratio ratio{attributes.integer("numerator"), attributes.integer("denominator")};
  require(
      ratio.numerator > 0 && ratio.numerator <= ratio.denominator &&
          ratio.denominator <= kMaxCount,
      "`numerator` and `denominator` must ascend from 1 to at most {}. Received: {} "
      "and {}.",
      kMaxCount, ratio.numerator, ratio.denominator);
  return [ratio](Call& call) {
    with_float_type(call.input("positions").type, "positions",
                    [&](auto value) { cluster<decltype(value)>(call, ratio); });
  };
}

const Declaration kFarthestPointClusters({
    "FarthestPointClusters",
    {{"positions", kFloat, "NP"}, {"graph_ids", kInt64, "N", kOptional}},
    {{"clusters", kInt64, "N"}},
    {{"numerator", Attribute::kInteger}, {"denominator", Attribute::kInteger}},
    farthest_point_clusters,
    kAlways,
});

}  // namespace
}  // namespace keras_gdl::graph
