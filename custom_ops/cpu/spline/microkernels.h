// The loops that do the arithmetic, compiled once for each vector width.
//
// They allocate nothing and know no threads. Most work on a *panel*: up to kPanel
// columns of a block's rows, kPanel apart. Unless it says otherwise, a kernel may read
// and write a row up to the end of its last cache line.

#ifndef KERAS_GDL_CPU_SPLINE_MICROKERNELS_H_
#define KERAS_GDL_CPU_SPLINE_MICROKERNELS_H_

#include <cstdint>
#include <type_traits>
#include <vector>

#include "custom_ops/cpu/spline/list_kernels.h"
#include "custom_ops/cpu/spline/memory.h"
#include "custom_ops/plan.h"

namespace keras_gdl::cpu {

template <typename T>
constexpr int kPanel = 4 * kLine<T>;

// Calls `function` with a number from 1 to Most as a compile-time constant.
template <int Most, typename Function>
void with_constant(int number, const Function& function) {
  if constexpr (Most > 1) {
    if (number < Most) return with_constant<Most - 1>(number, function);
  }
  function(std::integral_constant<int, Most>());
}

template <typename Function>
void with_dimensions(const Spline& spline, const Function& function) {
  with_constant<kMaxDimensions>(spline.dimensions, function);
}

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
struct Products {
  // sums[row] += panel[row] @ weights. Meanwhile, the products fetch rows of `ahead`
  // into the cache, and leave the rest in it.
  void (*multiply)(const T* panel, int rows, Piece<const T> weights, Rows<T> sums,
                   Piece<const T>& ahead);
  // to = transpose(left) @ panel, or +=. Touches nothing past the sizes of `to`.
  void (*correlate)(Rows<const T> left, const T* panel, int rows, Piece<T> to,
                    bool adds, Piece<const T>& ahead);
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
  Products<T> products;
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
  // Moves short sums into long ones, and leaves zeros.
  void (*widen)(T* sums, int64_t count, double* totals);

  // Fills the arrays of `Edges`, as if all control points were used.
  void (*evaluate)(const Spline& spline, const Coordinates<T>& coordinates, T* weights,
                   int32_t* offsets);
  // Column 0 of `edges`, but no more than `most`.
  void (*read_sources)(const int64_t* edges, int count, uint32_t most,
                       int32_t* sources);

  // to[edge] = the values of the neighbour that the edge has won. The kernels below
  // ignore winners.
  void (*keep_won)(const Edges<T>& edges, const Neighbourhood<T>& from, T* to);

  // sums[point] += weight * neighbour, for each term.
  void (*spread)(const Edges<T>& edges, const Neighbourhood<T>& from, Table<T> sums);
  // The same in registers, where all edges have the same control points.
  void (*spread_in_one_cell)(const Edges<T>& edges, const Neighbourhood<T>& from,
                             Table<T> sums);
  // Moves the rows of the mask's bits to the ends of their panels, and leaves zeros.
  void (*file)(const uint64_t* mask, int words, Table<T> sums, uint16_t owner,
               const Panels<T>& panels);

  // Below, g is a table's rows at an edge's control points, weighted by its basis.
  // sums += g * neighbour, for each edge.
  void (*convolve)(const Edges<T>& edges, const Neighbourhood<T>& from,
                   Table<const T> kernel, T* sums);
  // The same into `for_own`, and for_kernel[point] += weight * neighbour * own.
  void (*walk_back)(const Edges<T>& edges, const Neighbourhood<T>& from,
                    Table<const T> kernel, const T* own, T* for_own, T* for_kernel);
  // g * neighbour competes in the neighbour's maxima. Without `factors`, g does.
  void (*contend)(const Edges<T>& edges, const Neighbourhood<T>& factors,
                  Table<const T> table, const Maxima<T>& maxima);
  // One row of other maxima competes in the first of these.
  void (*merge)(const T* from, const Maxima<T>& to);
  // sums[index * stride] += (g * factors) . neighbour. `factors` may be null.
  void (*project)(const Edges<T>& edges, const Neighbourhood<T>& from, const T* factors,
                  Table<const T> table, T* sums, int64_t stride);
};

struct VectorWidth {
  Microkernels<float> floats;
  Microkernels<double> doubles;
};

extern const VectorWidth kAvx2, kAvx512;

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
