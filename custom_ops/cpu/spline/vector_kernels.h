// The microkernels that work value by value, and the table of all of one width.

#ifndef KERAS_GDL_CPU_SPLINE_VECTOR_KERNELS_H_
#define KERAS_GDL_CPU_SPLINE_VECTOR_KERNELS_H_

#include "custom_ops/cpu/spline/microkernels.h"
#include "custom_ops/cpu/spline/vector_basis.h"
#include "custom_ops/cpu/spline/vector_entries.h"
#include "custom_ops/cpu/spline/vector_lists.h"
#include "custom_ops/cpu/spline/vector_products.h"
#include "custom_ops/cpu/spline/vectors.h"

namespace keras_gdl::cpu {

namespace {

template <typename T>
void copy(Rows<const T> from, int rows, Range columns, T* panel) {
  const int count = columns.size();
  for (int r = 0; r < rows; ++r, panel += kPanel<T>) {
    const T* row = from.first + from.order[r] * from.stride + columns.first;
    for (int c = 0; c < count; c += kLanes<T>) {
      store(panel + c, load_some(row + c, count - c));
    }
  }
}

template <typename T>
void compete(const T* __restrict message, int32_t edge, int columns,
             T* __restrict values, int32_t* __restrict winners) {
  for (int c = 0; c < columns; ++c) {
    const T value = message[c], best = values[c];
    const int32_t winner = winners[c];
    const bool wins = beats(value, edge, best, winner);
    values[c] = wins ? value : best;
    winners[c] = wins ? edge : winner;
  }
}

// NaN passes through every activation.
template <typename T>
void activate(Piece<const T> sums, const T* bias, Activation activation, T* to,
              int64_t stride) {
  for (int r = 0; r < sums.rows; ++r, sums.first += sums.stride, to += stride) {
    for (int c = 0; c < sums.columns; c += kLanes<T>) {
      Vector<T> x = load(sums.first + c);
      if (bias) x += load_some(bias + c, sums.columns - c);
      const Vector<T> zero{};
      if (activation == Activation::kRelu) x = x < zero ? zero : x;
      if (activation == Activation::kElu) {
        x = x < zero ? expm1_of_negative<T>(x < zero ? x : zero) : x;
      }
      store_some(to + c, x, sums.columns - c);
    }
  }
}

template <typename T>
void deactivate(Piece<const T> upstream, const T* output, Activation activation, T* to,
                int64_t stride, T* sums) {
  const Vector<T> zero{}, one = zero + 1;
  for (int64_t r = 0; r < upstream.rows; ++r) {
    for (int c = 0; c < padded<T>(upstream.columns); c += kLanes<T>) {
      const int count = upstream.columns - c;
      const int64_t at = r * upstream.stride + c;
      Vector<T> x = count > 0 ? load_some(upstream.first + at, count) : zero;
      if (count > 0 && activation != Activation::kLinear) {
        const Vector<T> y = load_some(output + at, count);
        x *= activation == Activation::kRelu ? (y > 0 ? one : zero)
                                             : (y < 0 ? y + 1 : one);
      }
      store(to + r * stride + c, x);
      if (sums) store(sums + c, load(sums + c) + x);
    }
  }
}

template <typename T>
void widen(T* __restrict sums, int64_t count, double* __restrict totals) {
  for (int64_t at = 0; at < count; ++at) totals[at] += std::exchange(sums[at], T(0));
}

template <typename T>
constexpr Microkernels<T> table(const char* name) {
  return {name,        locate_all<T>, extend_basis<T>,
          gather<T>,   copy<T>,       {multiply<T>, correlate<T>},
          pack<T>,     scatter<T>,    dot<T>,
          compete<T>,  activate<T>,   deactivate<T>,
          widen<T>,    evaluate<T>,   read_sources,
          keep_won<T>, spread<T>,     spread_in_one_cell<T>,
          file<T>,     convolve<T>,   walk_back<T>,
          contend<T>,  merge<T>,      project<T>};
}

constexpr VectorWidth this_width(const char* name) {
  return {table<float>(name), table<double>(name)};
}

}  // namespace

}  // namespace keras_gdl::cpu

#endif  // KERAS_GDL_CPU_SPLINE_VECTOR_KERNELS_H_
