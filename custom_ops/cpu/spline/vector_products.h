// The microkernels of the matrix products. Each keeps a rectangle of sums in registers.

#ifndef KERAS_GDL_CPU_SPLINE_VECTOR_PRODUCTS_H_
#define KERAS_GDL_CPU_SPLINE_VECTOR_PRODUCTS_H_

#include <algorithm>
#include <utility>

#include "custom_ops/cpu/spline/microkernels.h"
#include "custom_ops/cpu/spline/vectors.h"

namespace keras_gdl::cpu {
namespace {

template <int Vectors>
constexpr int kRegisterRows = 2 * Vectors <= kMaxVectors ? 2 * kSliceRows : kSliceRows;

// The products take one step of this after so many of their own.
constexpr int kRun = 8;

// Starts to fetch one row of a piece into the second-level cache.
template <typename T>
[[gnu::always_inline]] inline void prefetch_row(Piece<const T>& piece) {
  if (piece.rows <= 0) return;
  for (int column = 0; column < piece.columns; column += kLine<T>) {
    __builtin_prefetch(piece.first + column, 0, 2);
  }
  if (--piece.rows) piece.first += piece.stride;
}

// sums[r][v] += factors[r * Apart] * row[v]
//
// AVX-512 can broadcast a factor within the multiply-add. With two vectors to a row
// that trades an instruction for a load. On AMD's cores, doing it for most rows keeps
// both within what they can issue. Intel's run out of loads, and lose a third. `again`
// is `factors`, hidden so that the loads aren't merged.
template <int Apart, bool Reloads, int Height, int Vectors, typename T>
[[gnu::always_inline]] inline void add_outer_product(Vector<T> (&sums)[Height][Vectors],
                                                     const T* factors, const T* again,
                                                     const T* from) {
  constexpr int kReloaded = Reloads ? Height * 2 / 3 : 0;
  Vector<T> row[Vectors];
  KERAS_GDL_UNROLL for (int v = 0; v < Vectors; ++v) {
    row[v] = load(from + v * kLanes<T>);
  }
  KERAS_GDL_UNROLL for (int r = 0; r < Height; ++r) {
    KERAS_GDL_UNROLL for (int v = 0; v < Vectors; ++v) {
      sums[r][v] += (v && r < kReloaded ? again : factors)[r * Apart] * row[v];
    }
  }
}

// As for_column_groups, and tells the function whether to reload its factors.
template <typename T, typename Function>
void for_product_groups(int columns, const Function& function) {
  for_column_groups<T>(columns, [&](int column, auto vectors) {
#ifdef __AVX512F__
    if constexpr (vectors.value == 2) {
      if (__builtin_cpu_is("amd")) return function(column, vectors, std::true_type());
    }
#endif
    function(column, vectors, std::false_type());
  });
}

template <int Height, int Vectors, bool Reloads, typename T>
[[gnu::always_inline]] inline void multiply_rows(const T* panel, int rows,
                                                 Piece<const T> weights, Rows<T> to,
                                                 Piece<const T>& ahead) {
  Vector<T> sums[Height][Vectors];
  KERAS_GDL_UNROLL for (int r = 0; r < Height; ++r) {
    KERAS_GDL_UNROLL for (int v = 0; v < Vectors; ++v) sums[r][v] = Vector<T>{};
  }
  const T* from = weights.first;
  int left = weights.rows;
  for (; left >= kRun; left -= kRun) {
    prefetch_row(ahead);
    // Unrolled any further, this runs out of registers.
    const T* end = opaque(panel + kRun);
    do {
      const T* again = Reloads ? opaque(panel) : panel;
      add_outer_product<kPanel<T>, Reloads>(sums, panel, again, from);
      from = opaque(from + weights.stride);
      add_outer_product<kPanel<T>, Reloads>(sums, panel + 1, again + 1, from);
      from = opaque(from + weights.stride);
    } while ((panel += 2) != end);
  }
  for (; left > 0; --left, ++panel, from += weights.stride) {
    add_outer_product<kPanel<T>, Reloads>(sums, panel, panel, from);
  }
  KERAS_GDL_UNROLL for (int r = 0; r < Height; ++r) {
    if (r >= rows) break;
    T* row = to.first + to.order[r] * to.stride;
    KERAS_GDL_UNROLL for (int v = 0; v < Vectors; ++v) {
      store(row + v * kLanes<T>, load(row + v * kLanes<T>) + sums[r][v]);
    }
  }
}

template <int Vectors, bool Reloads, typename T>
[[gnu::noinline]] void multiply_group(const T* panel, int rows, Piece<const T> weights,
                                      Rows<T> sums, Piece<const T>& shared) {
  constexpr int kHeight = kRegisterRows<Vectors>;
  Piece<const T> ahead = shared;
  for (; rows > kHeight - kSliceRows; rows -= kHeight) {
    multiply_rows<kHeight, Vectors, Reloads>(panel, rows, weights, sums, ahead);
    panel += kHeight * kPanel<T>;
    sums.order += kHeight;
  }
  if constexpr (kHeight > kSliceRows) {
    if (rows > 0) {
      multiply_rows<kSliceRows, Vectors, Reloads>(panel, rows, weights, sums, ahead);
    }
  }
  shared = ahead;
}

template <typename T>
void multiply(const T* panel, int rows, Piece<const T> weights, Rows<T> sums,
              Piece<const T>& ahead) {
  for_product_groups<T>(weights.columns, [&](int column, auto vectors, auto reloads) {
    Piece<const T> group = weights;
    group.first += column;
    multiply_group<vectors, reloads>(panel, rows, group, sums.from_column(column),
                                     ahead);
  });
}

template <int Height, int Vectors, typename T, typename Visit>
[[gnu::always_inline]] inline void for_each_vector(T* row, int64_t stride,
                                                   const Visit& visit) {
  KERAS_GDL_UNROLL for (int r = 0; r < Height; ++r) {
    if (r) row = opaque(row + stride);
    KERAS_GDL_UNROLL for (int v = 0; v < Vectors; ++v) visit(row + v * kLanes<T>, r, v);
  }
}

// Rows `first` to `first + Height` of `to`, and as many such bands as still fit.
template <int Height, int Vectors, bool Reloads, typename T>
[[gnu::noinline]] int correlate_bands(const T* const* left, const T* panel, int rows,
                                      Piece<T> to, bool adds, int first,
                                      Piece<const T>& ahead) {
  for (; first + Height <= to.rows; first += Height) {
    T* band = to.first + first * to.stride;
    Vector<T> sums[Height][Vectors];
    KERAS_GDL_UNROLL for (int r = 0; r < Height; ++r) {
      KERAS_GDL_UNROLL for (int v = 0; v < Vectors; ++v) sums[r][v] = Vector<T>{};
    }
    if (ahead.rows <= 0) {
      for_each_vector<Height, Vectors>(
          band, to.stride, [](T* at, int, int) { __builtin_prefetch(at, 1, 2); });
    }
    for (int64_t k = 0; k < rows;) {
      const int64_t end = ahead.rows > 0 ? std::min<int64_t>(rows, k + kRun) : rows;
      prefetch_row(ahead);
      const T* right = panel + k * kPanel<T>;
      do {
        const T* factors = opaque(left[k] + first);
        add_outer_product<1, Reloads>(sums, factors,
                                      Reloads ? opaque(factors) : factors, right);
        right += kPanel<T>;
      } while (++k < end);
    }
    const auto write = [&](T* at, int r, int v) { store(at, sums[r][v]); };
    const auto add = [&](T* at, int r, int v) { store(at, load(at) + sums[r][v]); };
    if (to.columns >= Vectors * kLanes<T>) {
      adds ? for_each_vector<Height, Vectors>(band, to.stride, add)
           : for_each_vector<Height, Vectors>(band, to.stride, write);
      continue;
    }
    T spilled[Height][Vectors * kLanes<T>];
    for_each_vector<Height, Vectors>(spilled[0], Vectors * kLanes<T>, write);
    for (const T* row : spilled) {
      for (int c = 0; c < to.columns; ++c) band[c] = adds ? band[c] + row[c] : row[c];
      band += to.stride;
    }
  }
  return first;
}

template <typename T>
void correlate(Rows<const T> left, const T* panel, int rows, Piece<T> to, bool adds,
               Piece<const T>& ahead) {
  // So many rows of both factors stay in the first-level cache from band to band.
  constexpr int kMostRows = 128;
  const int parts =
      int(divide_up(rows, kMostRows / (2 * to.columns > kPanel<T> ? 2 : 1)));
  for (int part = 0; part < parts; ++part, adds = true) {
    const int first = rows * part / parts, count = rows * (part + 1) / parts - first;
    const T* starts[kMostRows];
    for (int k = 0; k < count; ++k) {
      starts[k] = left.first + left.order[first + k] * left.stride;
    }
    for_product_groups<T>(to.columns, [&](int column, auto vectors, auto reloads) {
      const T* right = panel + first * kPanel<T> + column;
      const Piece<T> group{to.first + column, to.stride, to.rows, to.columns - column};
      constexpr int kHeight = kRegisterRows<vectors>;
      int done = correlate_bands<kHeight, vectors, reloads>(starts, right, count, group,
                                                            adds, 0, ahead);
      if constexpr (kHeight > 8) {
        done = correlate_bands<8, vectors, reloads>(starts, right, count, group, adds,
                                                    done, ahead);
      }
      done = correlate_bands<4, vectors, reloads>(starts, right, count, group, adds,
                                                  done, ahead);
      done = correlate_bands<2, vectors, reloads>(starts, right, count, group, adds,
                                                  done, ahead);
      correlate_bands<1, vectors, reloads>(starts, right, count, group, adds, done,
                                           ahead);
    });
  }
}

// The lanes of two vectors' lower or upper halves, in turns.
template <bool Upper, typename T, int... Lane>
Vector<T> interleave(Vector<T> a, Vector<T> b, std::integer_sequence<int, Lane...>) {
  constexpr int kCount = kLanes<T>;
#ifdef __clang__
  return __builtin_shufflevector(
      a, b, (Upper * kCount / 2 + Lane / 2 + Lane % 2 * kCount)...);
#else
  return __builtin_shuffle(
      a, b, Integers<T>{(Upper * kCount / 2 + Lane / 2 + Lane % 2 * kCount)...});
#endif
}

// A square of vectors, by log2(kLanes) perfect shuffles.
template <typename T>
void transpose(const T* from, int64_t from_stride, T* to, int64_t to_stride) {
  constexpr int kCount = kLanes<T>, kHalf = kCount / 2;
  constexpr auto kAll = std::make_integer_sequence<int, kCount>();
  Vector<T> rows[kCount], mixed[kCount];
  KERAS_GDL_UNROLL for (int r = 0; r < kCount; ++r) {
    rows[r] = load(from + r * from_stride);
  }
  KERAS_GDL_UNROLL for (int round = 0; 1 << round < kCount; ++round) {
    KERAS_GDL_UNROLL for (int r = 0; r < kHalf; ++r) {
      mixed[2 * r] = interleave<false, T>(rows[r], rows[r + kHalf], kAll);
      mixed[2 * r + 1] = interleave<true, T>(rows[r], rows[r + kHalf], kAll);
    }
    KERAS_GDL_UNROLL for (int r = 0; r < kCount; ++r) rows[r] = mixed[r];
  }
  KERAS_GDL_UNROLL for (int r = 0; r < kCount; ++r) store(to + r * to_stride, rows[r]);
}

template <typename T>
void pack(Piece<const T> from, bool transposes, T* to) {
  constexpr int kCount = kLanes<T>;
  const int stride = padded<T>(transposes ? from.rows : from.columns);
  if (!transposes) {
    for (int r = 0; r < from.rows; ++r, from.first += from.stride, to += stride) {
      for (int c = 0; c < stride; c += kCount) {
        const int count = from.columns - c;
        store(to + c, count > 0 ? load_some(from.first + c, count) : Vector<T>{});
      }
    }
    return;
  }
  for (int r = 0; r < stride; r += kCount) {
    for (int c = 0; c < from.columns; c += kCount) {
      if (r + kCount <= from.rows && c + kCount <= from.columns) {
        transpose(from.first + r * from.stride + c, from.stride, to + c * stride + r,
                  stride);
        continue;
      }
      for (int j = c; j < std::min(c + kCount, from.columns); ++j) {
        for (int i = r; i < r + kCount; ++i) {
          to[j * stride + i] = i < from.rows ? from.first[i * from.stride + j] : 0;
        }
      }
    }
  }
}

}  // namespace

}  // namespace keras_gdl::cpu

#endif  // KERAS_GDL_CPU_SPLINE_VECTOR_PRODUCTS_H_
