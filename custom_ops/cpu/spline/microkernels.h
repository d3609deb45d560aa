// The loops that do the arithmetic, compiled once for each vector width.
//
// They allocate nothing and know no threads. Most work on a *panel*: up to kPanel
// columns of a block's rows, kPanel apart. Unless it says otherwise, a kernel may read
// and write a row up to the end of its last cache line.

#ifndef KERAS_GDL_CPU_SPLINE_MICROKERNELS_H_
#define KERAS_GDL_CPU_SPLINE_MICROKERNELS_H_

#include <cstdint>
#include <vector>

#include "custom_ops/cpu/spline/memory.h"
#include "custom_ops/plan.h"

namespace keras_gdl::cpu {

template <typename T>
constexpr int kPanel = 4 * kLine<T>;

// Row `r` starts at first + order[r] * stride.
template <typename T>
struct Rows {
  T* first;
  int64_t stride;
  const uint16_t* order;

  Rows from_column(int column) const { return {first + column, stride, order}; }
};

// A rectangle of a matrix.
template <typename T>
struct Piece {
  T* first;
  int64_t stride;
  int rows, columns;
};

// A stretch of memory, in rows of the size that suits the products' prefetching.
template <typename T>
Piece<const T> stretch(const T* first, int64_t size) {
  constexpr int kRow = 6 * kLine<T>;
  return {first, kRow, int(std::min<int64_t>(divide_up(size, kRow), 1 << 12)), kRow};
}

// The rows of a tile's neighbours, by slot.
template <typename T>
struct Neighbours {
  const T* const* rows;
  // Under max aggregation, a value counts only for the edge that won it. The winners
  // then lie this far behind their values, as integers of the size of T.
  int winners;
  const int32_t* edges;
};

template <typename T>
struct Microkernels {
  const char* name;

  // Turns coordinates into places inside their cells; adds cell * stride to the keys.
  void (*locate)(const Spline& spline, int axis, int stride, int edges, T* places,
                 int32_t* keys);
  // Multiplies basis[terms, edges] by one more axis's pieces, into degree + 1 as many.
  void (*extend_basis)(int degree, int edges, const T* places, int terms, T* basis);

  // panel[row] = the sum of weight * neighbour over the row's entries.
  void (*gather)(const Block<T>& block, const Neighbours<T>& from, Range columns,
                 T* panel);
  // panel[row] = from[row]. Reads nothing past the columns.
  void (*copy)(Rows<const T> from, int rows, Range columns, T* panel);
  // sums[row] += panel[row] @ weights. Meanwhile, the products fetch rows of `ahead`
  // into the cache, and leave the rest in it.
  void (*multiply)(const T* panel, int rows, Piece<const T> weights, Rows<T> sums,
                   Piece<const T>& ahead);
  // to = transpose(left) @ panel, or +=. Touches nothing past the sizes of `to`.
  void (*correlate)(Rows<const T> left, const T* panel, int rows, Piece<T> to,
                    bool adds, Piece<const T>& ahead);
  // Copies a piece, or its transpose, and pads the rows with zeros to whole lines.
  void (*pack)(Piece<const T> from, bool transposes, T* to);

  // to[slot] += weight * from[row] for each entry. Both have rows `stride` apart.
  void (*scatter)(const Block<T>& block, const T* from, int columns, int stride, T* to);
  // by_term[slot, term] += from[row] . neighbour, where the entries hold their terms.
  void (*dot)(const Block<T>& block, const T* from, int stride,
              const Neighbours<T>& with, Range columns, int terms, T* by_term);
  // Merges one message into the maxima so far. Touches nothing past the columns.
  void (*compete)(const T* message, int32_t edge, int columns, T* values,
                  int32_t* winners);

  // to[row] = activation(sums[row] + bias). Writes nothing past the columns.
  void (*activate)(Piece<const T> sums, const T* bias, Activation activation, T* to,
                   int64_t stride);
  // to[row] = upstream[row] * the activation's slope, given its output, and padded with
  // zeros. Adds the rows to `sums`, unless it is null.
  void (*deactivate)(Piece<const T> upstream, const T* output, Activation activation,
                     T* to, int64_t stride, T* sums);
};

struct VectorWidth {
  Microkernels<float> floats;
  Microkernels<double> doubles;
};

// Those that this processor can run, the widest first.
const std::vector<const VectorWidth*>& vector_widths();

// The widest, unless a test has set another.
const VectorWidth*& chosen_width();

template <typename T>
const Microkernels<T>& microkernels() {
  if constexpr (sizeof(T) == sizeof(float)) {
    return chosen_width()->floats;
  } else {
    return chosen_width()->doubles;
  }
}

}  // namespace keras_gdl::cpu

#endif  // KERAS_GDL_CPU_SPLINE_MICROKERNELS_H_
