// What the microkernels for lists of edges take. microkernels.h declares those.

#ifndef KERAS_GDL_CPU_SPLINE_LIST_KERNELS_H_
#define KERAS_GDL_CPU_SPLINE_LIST_KERNELS_H_

#include <cstdint>
#include <cstring>
#include <limits>
#include <type_traits>

#include "custom_ops/cpu/spline/memory.h"

namespace keras_gdl::cpu {

// A *run* is at most so many edges of one owner.
constexpr int kRunEdges = 128;
// A power of two would put all terms of an edge into a few cache sets.
constexpr int kTermStride = kRunEdges + 16;
// How far the kernels fetch ahead. They may read that many neighbours past a run.
constexpr int kEdgesAhead = 16;
// The most control points whose rows are collected in panels.
constexpr int kMostCollectedPoints = 512;

// What the basis of a run is evaluated from.
template <typename T>
struct Coordinates {
  const T* values;  // [edges, dimensions]
  int edges;
  const int32_t* divisors;  // Of each edge's weights, or null.
  int along;                // The axis to differentiate along, or -1.
  int columns;              // Of the table.
};

// A run with its basis.
template <typename T>
struct Edges {
  int count, terms;
  const T* weights;        // [terms, kTermStride], with each edge's share in a mean.
  const int32_t* offsets;  // [terms, kTermStride] where their rows start in a table.
  const int32_t* neighbours;
  const int32_t* indices;  // Their rows in `edges`, if the pass needs them.

  Edges only(int at) const {
    return {1, terms, weights + at, offsets + at, neighbours + at, indices + at};
  }
};

// The rows of all neighbours. `winners` is that of Neighbours.
template <typename T>
struct Neighbourhood {
  const T* first = nullptr;
  int64_t stride = 0;
  int winners = 0;
};

// A row of whole lines for each control point, by rank.
template <typename T>
struct Table {
  T* first;
  int columns;
};

// Each control point's panel, by rank, with the owners of its rows.
template <typename T>
struct Panels {
  T* first;
  const int32_t* starts;
  int32_t* counts;
  uint16_t* owners;  // [points, most_rows]
  int most_rows;
};

// Rows of the largest messages so far. A row's winners follow its values, as integers
// of the size of T. With a stride of 0, all neighbours compete for one row.
template <typename T>
struct Maxima {
  using Winner = std::conditional_t<sizeof(T) == 4, int32_t, int64_t>;

  T* first;
  int64_t stride;
  int winners;

  void clear() const {
    std::fill_n(first, winners, -std::numeric_limits<T>::infinity());
    if (winners) std::memset(first + winners, 0xFF, winners * sizeof(T));
  }

  // Gives 0 and -1 where no message has come.
  void read(int columns, T* __restrict values, int32_t* __restrict edges) const {
    for (int c = 0; c < columns; ++c) {
      Winner winner;
      std::memcpy(&winner, first + winners + c, sizeof winner);
      const T value = first[c];
      values[c] = winner < 0 ? T(0) : value;
      edges[c] = int32_t(winner);
    }
  }
};

template <typename Visit>
[[gnu::always_inline]] inline void for_each_bit(const uint64_t* mask, int words,
                                                const Visit& visit) {
  for (int word = 0; word < words; ++word) {
    for (uint64_t bits = mask[word]; bits; bits &= bits - 1) {
      visit(64 * word + __builtin_ctzll(bits));
    }
  }
}

}  // namespace keras_gdl::cpu

#endif  // KERAS_GDL_CPU_SPLINE_LIST_KERNELS_H_
