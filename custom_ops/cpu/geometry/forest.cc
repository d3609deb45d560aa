// The trees grow level by level. Threads own ranges of a level's cells.

#include "custom_ops/cpu/geometry/forest.h"

#include <cmath>

#include "custom_ops/cpu/ranges.h"

namespace keras_gdl::graph {

template <typename T>
Points<T> read_points(const Call& call, const char* name, const char* ids,
                      int64_t axes) {
  const Array array = call.input(name);
  array.require_shape("[num_points, dimensions]", {-1, axes});
  const int64_t count = checked_count(array.shape[0], "points");
  axes = array.shape[1];
  require(axes > 0, "`{}` must have at least one column.", name);
  const T* rows = array.values<T>();
  for (int64_t place = 0; place < count * axes; ++place) {
    if (std::abs(rows[place]) <= T(1e15)) continue;
    require(false, "`{}` must be finite, and within 1e15 of 0. Received: {} in row {}.",
            name, double(rows[place]), place / axes);
  }
  const std::optional<Array> graphs = call.find(ids);
  if (!graphs) return {rows, count, axes, {{nullptr, count}, 1}};
  require_rows(*graphs, count, "point");
  const int64_t limit = std::min(count + kMaxUnused, kMaxCount);
  return {rows, count, axes, read_indices(*graphs, limit)};
}

namespace {

// The value of this rank. Each round counts the values below a pivot, and keeps one
// side without a branch, which std::nth_element would mispredict for every other value.
template <typename T>
T select(const T* values, int32_t size, int32_t rank, T* spare) {
  // Bad pivots would take quadratic time.
  for (int64_t budget = 8 * int64_t(size); (budget -= size) >= 0; values = spare) {
    const T a = values[size / 8], b = values[size / 2], c = values[size - 1 - size / 8];
    const T pivot = std::max(std::min(a, b), std::min(std::max(a, b), c));
    int32_t below = 0, above = 0, kept = 0;
    for (int32_t at = 0; at < size; ++at) {
      below += values[at] < pivot;
      above += values[at] > pivot;
    }
    if (rank >= below && rank < size - above) return pivot;
    const auto keep = [&](const auto& is_kept) {
      for (int32_t at = 0; at < size; ++at) {
        const T value = spare[kept] = values[at];
        kept += is_kept(value);
      }
    };
    if (rank < below) {
      keep([=](T value) { return value < pivot; });
    } else {
      keep([=](T value) { return value > pivot; });
      rank -= size - above;
    }
    size = kept;
  }
  std::nth_element(spare, spare + rank, spare + size);
  return spare[rank];
}

}  // namespace

// A cell uses the part at its own slots.
template <typename T>
struct Forest<T>::Scratch {
  std::vector<T> values;
  std::vector<int32_t> indices, moves;
};

template <typename T>
Forest<T>::Forest(const Points<T>& points, const cpu::Threads& threads)
    : axes_(points.axes), stride_(points.count + kLanes) {
  if (points.count == 0) return;
  plant(points);
  std::vector<int32_t> levels{0, cells()};
  for (int32_t cell = 0; cell < cells(); ++cell) {
    if (cell == levels.back()) levels.push_back(cells());
    const Cell parent = cells_[cell];
    if (parent.size() <= kLeafSize) continue;
    const int32_t middle = parent.begin + parent.size() / 2;
    cells_[cell].child = cells();
    cells_.push_back({parent.begin, middle, 0, 0});
    cells_.push_back({middle, parent.end, 0, 0});
  }
  boxes_.resize(2 * cells_.size() * axes_);
  Scratch scratch{std::vector<T>(points.count), indices_, indices_};
  for (size_t level = 0; level + 1 < levels.size(); ++level) {
    const int32_t first = levels[level], count = levels[level + 1] - first;
    for_ranges(threads, count, 4 * points.count * axes_, [&](int64_t from, int64_t to) {
      for (int32_t cell = first + int32_t(from); cell < first + to; ++cell) {
        if (cells_[cell].size() == 0) continue;
        // Halving is stable, so the indices ascend until it is done.
        cells_[cell].lowest = indices_[cells_[cell].begin];
        const int64_t axis = measure(cell);
        // Equal points are in order already.
        if (cells_[cell].child && axis >= 0) halve(cells_[cell], axis, scratch);
      }
    });
  }
}

// Sorts the points by graph, and makes the roots.
template <typename T>
void Forest<T>::plant(const Points<T>& points) {
  std::vector<int32_t> next(points.graphs.count + 1);
  for (int64_t row = 0; row < points.count; ++row) ++next[points.graphs[row] + 1];
  std::partial_sum(next.begin(), next.end(), next.begin());
  for (int64_t graph = 0; graph < points.graphs.count; ++graph) {
    const bool has_points = next[graph] < next[graph + 1];
    roots_.push_back(has_points ? trees_++ : -1);
    if (has_points) cells_.push_back({next[graph], next[graph + 1], 0, 0});
  }
  cells_.resize(trees_ + trees_ % 2);
  indices_.resize(points.count);
  columns_.resize(axes_ * stride_);
  for (int64_t row = 0; row < points.count; ++row) {
    const int32_t slot = next[points.graphs[row]]++;
    indices_[slot] = int32_t(row);
    for (int64_t axis = 0; axis < axes_; ++axis) {
      column_to_fill(axis)[slot] = points.rows[row * axes_ + axis];
    }
  }
}

template <typename T>
int64_t Forest<T>::measure(int32_t cell) {
  T* box = boxes_.data() + 4 * int64_t(cell / 2) * axes_ + cell % 2;
  int64_t widest = -1;
  T width = 0;
  for (int64_t axis = 0; axis < axes_; ++axis, box += 4) {
    const T* value = column(axis) + cells_[cell].begin;
    const T* const end = column(axis) + cells_[cell].end;
    Vector lows = Vector{} + *value, highs = lows;
    for (; end - value >= kLanes; value += kLanes) {
      const Vector values = load<Vector>(value);
      lows = values < lows ? values : lows;
      highs = values > highs ? values : highs;
    }
    T low = lows[0], high = highs[0];
    for (int lane = 1; lane < kLanes; ++lane) {
      low = std::min(low, T(lows[lane]));
      high = std::max(high, T(highs[lane]));
    }
    for (; value < end; ++value) {
      low = std::min(low, *value);
      high = std::max(high, *value);
    }
    box[0] = low;
    box[2] = high;
    if (high - low > width) {
      width = high - low;
      widest = axis;
    }
  }
  return widest;
}

template <typename T>
void Forest<T>::halve(const Cell& cell, int64_t axis, Scratch& scratch) {
  const int32_t size = cell.size(), half = size / 2;
  const T* const keys = column(axis) + cell.begin;
  T* const spare = scratch.values.data() + cell.begin;
  int32_t* const moves = scratch.moves.data() + cell.begin;
  const T median = select(keys, size, half, spare);
  // How many of the points at the median go to the lower half.
  int32_t quota = half;
  for (int32_t place = 0; place < size; ++place) quota -= keys[place] < median;
  for (int32_t place = 0, lower = 0; place < size; ++place) {
    const int32_t is_tie = (keys[place] == median) & (quota > 0);
    const int32_t is_lower = (keys[place] < median) | is_tie;
    const int32_t upper = half + place - lower;
    moves[place] = upper + (lower - upper) * is_lower;
    lower += is_lower;
    quota -= is_tie;
  }
  const auto move = [&](auto* values, auto* copy) {
    std::copy_n(values, size, copy);
    for (int32_t place = 0; place < size; ++place) values[moves[place]] = copy[place];
  };
  for (int64_t each = 0; each < axes_; ++each)
    move(column_to_fill(each) + cell.begin, spare);
  move(indices_.data() + cell.begin, scratch.indices.data() + cell.begin);
}

template Points<float> read_points(const Call&, const char*, const char*, int64_t);
template Points<double> read_points(const Call&, const char*, const char*, int64_t);
template class Forest<float>;
template class Forest<double>;

}  // namespace keras_gdl::graph
