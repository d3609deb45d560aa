// The nearest sources of each target. Threads own runs of targets that lie close
// together, and so visit the same cells.

#include <atomic>
#include <cmath>
#include <limits>

#include "custom_ops/cpu/geometry/ball.h"
#include "custom_ops/cpu/geometry/packets.h"
#include "custom_ops/cpu/operation.h"
#include "custom_ops/cpu/pages.h"
#include "custom_ops/cpu/ranges.h"

namespace keras_gdl::graph {
namespace {

// Targets in a job.
constexpr int64_t kRun = 256;
// Also in keras_gdl/ops/geometry/neighbours.py.
constexpr int64_t kMaxTableWidth = 256;
// A search finds this many edges, or this many for each target. Also in that file.
constexpr int64_t kMaxEdges = 1 << 28, kAlwaysAllowed = 64;
// Up to this `k`, a list that is kept in order is faster than a heap.
constexpr int64_t kLongestList = 128;

struct Options {
  int64_t k;
  double squared_radius;
  double radius;  // Of a `Ball`, or 0.
  bool makes_edges;
};

// Finds the sources of one target after another.
template <typename T, typename Count>
class Search {
 public:
  Search(const Forest<T>& forest, Count axes, int64_t k, T squared_radius)
      : forest_(forest),
        axes_(axes),
        k_(k),
        limit_(key_of(squared_radius, kMaxCount)),
        keys_(k + 2) {}

  // Appends the nearest points of a tree, but for the one whose index is `skipped`.
  void find(int32_t root, const T* point, int32_t skipped,
            std::vector<int32_t>& found) {
    point_ = point;
    skipped_ = skipped;
    count_ = 0;
    worst_ = limit_;
    visit(forest_[root]);
    if (k_ > kLongestList) std::sort(keys_.begin() + 1, keys_.begin() + 1 + count_);
    for (int64_t rank = 1; rank <= count_; ++rank)
      found.push_back(int32_t(keys_[rank]));
  }

  // The points of a cell within the radius. It may stop once it has `most`.
  int64_t count(int32_t index, const T* point, int64_t most) const {
    const Cell& cell = forest_[index];
    int64_t total = 0;
    if (!cell.child) {
      T squares[Forest<T>::kLeafSize];
      forest_.to_points(cell, point, axes_, squares);
      for (int place = 0; place < cell.size(); ++place) {
        total += key_of(squares[place], 0) < limit_;
      }
      return total;
    }
    const Lanes<T, 2> squares = forest_.to_children(cell, point, axes_);
    for (int side = 0; side < 2 && total < most; ++side) {
      if (key_of(squares[side], 0) >= limit_) continue;
      total += count(cell.child + side, point, most - total);
    }
    return total;
  }

 private:
  using Cell = typename Forest<T>::Cell;
  // The bits of a squared distance above those of an index: it orders by both.
  using Key = std::conditional_t<sizeof(T) == 4, uint64_t, __uint128_t>;
  static constexpr int kShift = 8 * sizeof(T);

  static Key key_of(T square, int32_t index) {
    return Key(load<Bits<T>>(&square)) << kShift | uint32_t(index);
  }

  void visit(const Cell& cell) {
    if (!cell.child) return scan(cell);
    const Lanes<T, 2> squares = forest_.to_children(cell, point_, axes_);
    const Cell* children = &forest_[cell.child];
    // With its lowest index in the key, a cell of ties is passed over as a whole.
    const Key keys[] = {key_of(squares[0], children[0].lowest),
                        key_of(squares[1], children[1].lowest)};
    const int nearer = keys[1] < keys[0];
    if (keys[nearer] < worst_) visit(children[nearer]);
    if (keys[1 - nearer] < worst_) visit(children[1 - nearer]);
  }

  void scan(const Cell& leaf) {
    T squares[Forest<T>::kLeafSize];
    Key candidates[Forest<T>::kLeafSize];
    forest_.to_points(leaf, point_, axes_, squares);
    // Sifting without branches leaves fewer that can't be predicted.
    int count = 0;
    for (int place = 0; place < leaf.size(); ++place) {
      const int32_t index = forest_.index(leaf.begin + place);
      const Key key = candidates[count] = key_of(squares[place], index);
      count += (key < worst_) & (index != skipped_);
    }
    if (k_ > kLongestList) {
      for (int place = 0; place < count; ++place) push(candidates[place]);
    } else {
      for (int place = 0; place < count; ++place) insert(candidates[place]);
    }
  }

  // The keys lie in any order until there are `k`, and then form a heap.
  void push(Key key) {
    Key* const first = keys_.data() + 1;
    if (count_ < k_) {
      first[count_++] = key;
      if (count_ < k_) return;
      std::make_heap(first, first + k_);
    } else if (key < *first) {
      std::pop_heap(first, first + k_);
      first[k_ - 1] = key;
      std::push_heap(first, first + k_);
    }
    worst_ = *first;
  }

  void insert(Key key) {
    Key* place = keys_.data() + count_;
    for (; *place > key; --place) place[1] = *place;
    place[1] = key;
    count_ = std::min(count_ + 1, k_);
    if (count_ == k_) worst_ = keys_[k_];
  }

  const Forest<T>& forest_;
  const Count axes_;
  const int64_t k_;
  const Key limit_;
  // A zero that ends every insertion, the best keys in order, and one that drops out.
  std::vector<Key> keys_;
  const T* point_ = nullptr;
  int32_t skipped_ = -1;
  int64_t count_ = 0;
  Key worst_ = 0;
};

// The same for the slots of the targets' forest in ascending order, a leaf at a time.
template <typename T>
class PacketSearch {
 public:
  PacketSearch(const Forest<T>& sources, const Forest<T>& targets,
               const std::vector<uint8_t>& leaf_sizes, int64_t k, bool skips, T square)
      : sources_(sources),
        targets_(targets),
        leaf_sizes_(leaf_sizes),
        k_(k),
        width_(k + skips),
        square_(square),
        scratch_(serves() ? 8 * sources.axes() : 0) {}

  bool serves() const { return std::is_same_v<T, float> && width_ <= kMostInPacket; }

  void find(int32_t root, int32_t slot, int32_t end, int32_t skipped,
            std::vector<int32_t>& found) {
    if constexpr (std::is_same_v<T, float>) {
      if (slot >= last_) {
        first_ = slot, last_ = std::min(end, slot + leaf_sizes_[slot]);
        search_packets({sources_, root, targets_, first_, last_, int(width_), square_,
                        scratch_.data(), table_});
      }
    }
    int32_t kept[kMostInPacket + 1];
    int64_t count = 0;
    for (const int32_t source :
         Span<int32_t>{table_ + (slot - first_) * width_, width_}) {
      kept[count] = source;
      count += (source >= 0) & (source != skipped);
    }
    found.insert(found.end(), kept, kept + std::min(count, k_));
  }

 private:
  const Forest<T>&sources_, &targets_;
  const std::vector<uint8_t>& leaf_sizes_;
  const int64_t k_, width_;
  const T square_;
  std::vector<float> scratch_;
  int32_t first_ = 0, last_ = 0;
  int32_t table_[Forest<T>::kLeafSize * kMostInPacket];
};

// The sources of all targets, as the jobs left them.
struct Found {
  explicit Found(int64_t targets)
      : order(targets), counts(targets), runs((targets + kRun - 1) / kRun) {}

  int64_t targets() const { return int64_t(order.size()); }

  // Calls `write(target, its sources)` for each target.
  template <typename Write>
  void hand_out(const cpu::Threads& threads, int64_t cost, const Write& write) const {
    for_ranges(threads, int64_t(runs.size()), cost, [&](int64_t begin, int64_t end) {
      for (int64_t run = begin; run < end; ++run) {
        const int32_t* sources = runs[run].data();
        const int64_t last = std::min(targets(), (run + 1) * kRun);
        for (int64_t slot = run * kRun; slot < last; ++slot) {
          const int32_t target = order[slot];
          write(target, Span<int32_t>{sources, counts[target]});
          sources += counts[target];
        }
      }
    });
  }

  std::vector<int32_t> order, counts;
  std::vector<std::vector<int32_t>> runs;
};

// Counts, without storing an edge, until it is clear whether there are too many.
template <typename T>
void check_size(const Forest<T>& forest, const Points<T>& targets, bool are_sources,
                int64_t k, T squared_radius, const cpu::Threads& threads) {
  const int64_t most = std::max(kMaxEdges, kAlwaysAllowed * targets.count);
  if (k * targets.count <= most) return;
  const Search<T, int64_t> search(forest, targets.axes, 0, squared_radius);
  std::atomic<int64_t> total{0};
  for_ranges(threads, targets.count, most, [&](int64_t begin, int64_t end) {
    for (int64_t target = begin; target < end && total <= most; ++target) {
      const int32_t root = forest.root(targets.graphs[target]);
      if (root < 0) continue;
      const T* point = targets.rows + target * targets.axes;
      const int64_t near = std::isinf(squared_radius)
                               ? forest[root].size()
                               : search.count(root, point, k + are_sources);
      total += std::min(k, near - are_sources);
    }
  });
  require(total <= most,
          "The search would find more edges than the limit, {}. Lower `k` or `radius`.",
          most);
}

template <typename T>
Found search_as(const Call& call, const Options& options) {
  const bool has_targets = call.find("targets").has_value();
  require(call.find("target_ids").has_value() ==
              (has_targets && call.find("graph_ids").has_value()),
          "`target_ids` must be given if both `targets` and `graph_ids` are, and only "
          "then.");
  const Points<T> sources = read_points<T>(call, "positions", "graph_ids", -1);
  const Points<T> targets =
      has_targets ? read_points<T>(call, "targets", "target_ids", sources.axes)
                  : sources;
  const Forest<T> forest(sources, call.threads());
  // The targets' own trees serve only to order them.
  std::optional<Forest<T>> of_targets;
  if (has_targets) of_targets.emplace(targets, call.threads());
  const Forest<T>& queries = has_targets ? *of_targets : forest;

  const int64_t k = std::min(options.k, sources.count);
  std::optional<Ball<T>> ball;
  if (options.radius) ball.emplace(sources, targets, options.radius);
  const T square = ball ? ball->squared_reach() : T(options.squared_radius);
  const bool has_radius = !std::isinf(square);
  if (options.makes_edges) {
    check_size(forest, targets, !has_targets, k, square, call.threads());
  }
  int64_t certain = 0;
  for (int64_t target = 0; target < targets.count && !has_radius; ++target) {
    const int32_t root = forest.root(targets.graphs[target]);
    if (root >= 0) certain += std::min<int64_t>(k, forest[root].size() - !has_targets);
  }
  checked_count(certain, "edges");

  // At each slot, how many of its leaf's remain.
  std::vector<uint8_t> leaf_sizes(targets.count);
  for (int32_t cell = 0; cell < queries.cells(); ++cell) {
    const auto& leaf = queries[cell];
    for (int32_t slot = leaf.begin; !leaf.child && slot < leaf.end; ++slot) {
      leaf_sizes[slot] = uint8_t(leaf.end - slot);
    }
  }
  Found found(targets.count);
  with_three_axes_known(sources.axes, [&](auto axes) {
    cpu::run_jobs(call.threads(), int64_t(found.runs.size()), [&] {
      return [&, point = std::vector<T>(axes),
              packets =
                  PacketSearch<T>(forest, queries, leaf_sizes, k, !has_targets, square),
              search = Search<T, decltype(axes)>(forest, axes, k, square)](
                 int64_t run) mutable {
        std::vector<int32_t> list;
        list.reserve(certain / targets.count * kRun);
        const int64_t last = std::min(targets.count, (run + 1) * kRun);
        for (int64_t slot = run * kRun; slot < last; ++slot) {
          const int32_t target = found.order[slot] = queries.index(slot);
          const int32_t root = forest.root(targets.graphs[target]);
          if (root < 0) continue;
          const size_t before = list.size();
          if (packets.serves()) {
            packets.find(root, int32_t(slot), int32_t(last), has_targets ? -1 : target,
                         list);
          } else {
            queries.copy_point(slot, point.data());
            search.find(root, point.data(), has_targets ? -1 : target, list);
          }
          if (ball) ball->sift(target, list, before);
          found.counts[target] = int32_t(list.size() - before);
        }
        found.runs[run] = std::move(list);
      };
    });
  });
  return found;
}

Found search(const Call& call, const Options& options) {
  Found found(0);
  with_float_type(call.input("positions").type, "positions", [&](auto value) {
    found = search_as<decltype(value)>(call, options);
  });
  return found;
}

int64_t read_k(const Attributes& attributes, int64_t most) {
  const int64_t k = attributes.integer("k");
  require(k > 0 && k <= most, "`k` must be between 1 and {}. Received: {}.", most, k);
  return k;
}

Kernel nearest_edges(const Attributes& attributes) {
  const double square = attributes.real("squared_radius");
  require(square >= 0, "`squared_radius` must not be negative. Received: {}.", square);
  const int64_t bits = attributes.later_integer("radius_bits");
  const double radius = load<double>(&bits);
  require(radius >= 0 && std::isfinite(radius),
          "`radius_bits` must be those of a positive number. Received: {}.", radius);
  const Options options{read_k(attributes, kMaxCount), std::abs(square), radius, true};
  return [options](Call& call) {
    const Found found = search(call, options);
    Sizes starts(found.targets() + 1);
    for (int64_t target = 0; target < found.targets(); ++target) {
      starts[target + 1] = starts[target] + found.counts[target];
    }
    const int64_t count = checked_count(starts.back(), "edges");
    int64_t* edges = call.output<int64_t>(0, {count, 2});
    cpu::prefer_huge_pages(edges, 2 * count * sizeof *edges);
    found.hand_out(call.threads(), 4 * count, [&](int32_t target, Span<int32_t> list) {
      int64_t* next = edges + 2 * starts[target];
      for (const int32_t source : list) {
        *next++ = source;
        *next++ = target;
      }
    });
  };
}

Kernel nearest_sources(const Attributes& attributes) {
  return [k = read_k(attributes, kMaxTableWidth)](Call& call) {
    const Found found =
        search(call, {k, std::numeric_limits<double>::infinity(), 0, false});
    const int64_t none = call.input("positions").shape[0];
    int64_t* table = call.output<int64_t>(0, {found.targets(), k});
    cpu::prefer_huge_pages(table, found.targets() * k * sizeof *table);
    const auto write = [&](int32_t target, Span<int32_t> list) {
      int64_t* row = table + target * k;
      std::fill(std::copy(list.begin(), list.end(), row), row + k, none);
    };
    found.hand_out(call.threads(), 4 * found.targets() * k, write);
  };
}

// `radius_bits` are those of a double. Unless they are 0, its `Ball` takes the place of
// the plain comparison with `squared_radius`, which files of 0.2.0 ask for.
const Declaration kNearestEdges({
    "NearestEdges",
    {{"positions", kFloat, "NP"},
     {"graph_ids", kInt64, "N", kOptional},
     {"targets", kFloat, "MP", kOptional},
     {"target_ids", kInt64, "M", kOptional}},
    {{"edges", kInt64, "E2"}},
    {{"k", Attribute::kInteger},
     {"squared_radius", Attribute::kReal},
     {"radius_bits", Attribute::kInteger}},
    nearest_edges,
    kAlways,
});

const Declaration kNearestSources({
    "NearestSources",
    {{"positions", kFloat, "NP"},
     {"graph_ids", kInt64, "N", kOptional},
     {"targets", kFloat, "MP", kOptional},
     {"target_ids", kInt64, "M", kOptional}},
    {{"sources", kInt64, "MK"}},
    {{"k", Attribute::kInteger}},
    nearest_sources,
    kAlways,
});

}  // namespace
}  // namespace keras_gdl::graph
