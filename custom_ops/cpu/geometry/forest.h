// A k-d tree for each graph of a batch.
//
// The points are stored axis by axis, in an order in which each cell is a range of
// slots. A cell is halved at the median of its widest axis, and equal values are halved
// by index. So the depth is logarithmic for any points, even if all are equal.
//
// Squared distances are rounded as in keras_gdl/ops/geometry/points.py. Rounding is
// monotonic, so that of a cell's box is never above that of a point in it.

#ifndef KERAS_GDL_CPU_GEOMETRY_FOREST_H_
#define KERAS_GDL_CPU_GEOMETRY_FOREST_H_

#include "custom_ops/cpu/inputs.h"
#include "custom_ops/cpu/lanes.h"

namespace keras_gdl::graph {

template <typename T>
struct Points {
  const T* rows;
  int64_t count, axes;
  Groups graphs;
};

// The checked inputs of these names. With `axes` = -1 any number of axes will do.
template <typename T>
Points<T> read_points(const Call& call, const char* name, const char* ids,
                      int64_t axes);

// Makes the most usual number of axes a constant, so that loops over them unroll.
template <typename Work>
void with_three_axes_known(int64_t axes, const Work& work) {
  if (axes == 3) return work(std::integral_constant<int64_t, 3>());
  work(axes);
}

// A fused multiply-add would round differently from the other implementations.
template <typename Vector>
Vector rounded_square(Vector values) {
  values *= values;
#if defined(__aarch64__)
  asm("" : "+w"(values));
#elif defined(__FMA__)
  asm("" : "+v"(values));
#elif !defined(__x86_64__)
  asm("" : "+m"(values));
#endif
  return values;
}

template <typename T>
class Forest {
 public:
  static constexpr int kLeafSize = 32;

  struct Cell {
    int32_t begin, end;
    // The first of two, which is even. A leaf has 0.
    int32_t child;
    // The lowest index of its points.
    int32_t lowest;

    int32_t size() const { return end - begin; }
  };

  Forest(const Points<T>& points, const cpu::Threads& threads);

  int32_t cells() const { return int32_t(cells_.size()); }
  const Cell& operator[](int32_t cell) const { return cells_[cell]; }
  // The roots are the first cells, in the order of their graphs.
  int32_t trees() const { return trees_; }
  // Is -1 for a graph without points.
  int32_t root(int64_t graph) const {
    return graph < int64_t(roots_.size()) ? roots_[graph] : -1;
  }
  int32_t index(int64_t slot) const { return indices_[slot]; }

  int64_t axes() const { return axes_; }
  const T* column(int64_t axis) const { return columns_.data() + axis * stride_; }
  const T* boxes_of_children(const Cell& cell) const {
    return boxes_.data() + 2 * int64_t(cell.child) * axes_;
  }

  void copy_point(int64_t slot, T* point) const {
    for (int64_t axis = 0; axis < axes_; ++axis) point[axis] = column(axis)[slot];
  }

  // The squared distances to the boxes of a cell's two children.
  template <typename Count>
  Lanes<T, 2> to_children(const Cell& cell, const T* point, Count axes) const {
    using Pair = Lanes<T, 2>;
    const T* box = boxes_of_children(cell);
    Pair sums{};
    for (int64_t axis = 0; axis < axes; ++axis, box += 4) {
      const Pair low = load<Pair>(box), high = load<Pair>(box + 2);
      const Pair place = {point[axis], point[axis]};
      const Pair raised = place > low ? place : low;
      sums += rounded_square((raised < high ? raised : high) - place);
    }
    return sums;
  }

  // The squared distances to a leaf's points. `squares` has room for kLeafSize.
  template <typename Count>
  void to_points(const Cell& leaf, const T* point, Count axes, T* squares) const {
    const int32_t size = leaf.size();
    const T* const values = column(0) + leaf.begin;
    const int64_t stride = stride_;
    for (int32_t first = 0; first < size; first += kLanes) {
      Vector sums{};
      for (int64_t axis = 0; axis < axes; ++axis) {
        const Vector places = load<Vector>(values + axis * stride + first);
        sums += rounded_square(places - point[axis]);
      }
      store(squares + first, sums);
    }
  }

 private:
  static constexpr int kLanes = 16 / sizeof(T);
  using Vector = Lanes<T, kLanes>;
  struct Scratch;

  T* column_to_fill(int64_t axis) { return columns_.data() + axis * stride_; }

  void plant(const Points<T>& points);
  // Stores the cell's box, and returns its widest axis, or -1 if it is a point.
  int64_t measure(int32_t cell);
  void halve(const Cell& cell, int64_t axis, Scratch& scratch);

  // A column ends in padding, which the last vector may read.
  int64_t axes_, stride_;
  int32_t trees_ = 0;
  std::vector<T> columns_;
  // For two cells and an axis: both lower bounds, then both upper ones.
  std::vector<T> boxes_;
  std::vector<int32_t> indices_, roots_;
  std::vector<Cell> cells_;
};

}  // namespace keras_gdl::graph

#endif  // KERAS_GDL_CPU_GEOMETRY_FOREST_H_
