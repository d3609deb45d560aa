// The microkernels that evaluate the basis, for a vector of edges at a time.

#ifndef KERAS_GDL_CPU_SPLINE_VECTOR_BASIS_H_
#define KERAS_GDL_CPU_SPLINE_VECTOR_BASIS_H_

#include <algorithm>

#include "custom_ops/cpu/spline/microkernels.h"
#include "custom_ops/cpu/spline/vectors.h"

namespace keras_gdl::cpu {
namespace {

template <typename T>
void locate_all(const Spline& spline, int axis, int stride, int edges, T* places,
                int32_t* keys) {
  for (int edge = 0; edge < edges; edge += kLanes<T>) {
    Vector<T> place = load_some(places + edge, edges - edge);
    const Vector<T> cell =
        find_cell<T>(spline, axis, place, [](Vector<T> x) { return floor<T>(x); });
    store_some(places + edge, place, edges - edge);
    const Indices<T> key = load_as<Indices<T>>(keys + edge) +
                           __builtin_convertvector(cell, Indices<T>) * stride;
    std::memcpy(keys + edge, &key, sizeof key);
  }
}

template <typename T>
void extend_basis(int degree, int edges, const T* places, int terms, T* basis) {
  for (int edge = 0; edge < edges; edge += kLanes<T>) {
    Vector<T> pieces[kMaxDegree + 1];
    evaluate_pieces<T>(degree, load_some(places + edge, edges - edge), pieces);
    for (int term = 0; term < terms; ++term) {
      const Vector<T> so_far = load_some(basis + term * edges + edge, edges - edge);
      for (int piece = 0; piece <= degree; ++piece) {
        store_some(basis + (piece * terms + term) * edges + edge,
                   so_far * pieces[piece], edges - edge);
      }
    }
  }
}

// Multiplies the basis so far by one more axis's pieces. Both sizes are constants for
// the common splines, whose loops then unroll.
template <typename T>
[[gnu::always_inline]] inline void evaluate_vector(const Spline& spline, int dimensions,
                                                   int degree, const T* places,
                                                   int along, int stride, T* weights,
                                                   int32_t* offsets) {
  int terms = 1;
  _Pragma("GCC unroll 3") for (int axis = 0; axis < dimensions; ++axis) {
    const Vector<T> given = load(places + axis * kRunEdges), zero{};
    Vector<T> place = given, pieces[kMaxDegree + 1];
    const auto cell = __builtin_convertvector(
        find_cell<T>(spline, axis, place, [](Vector<T> x) { return floor<T>(x); }),
        Indices<T>);
    if (axis != along) {
      evaluate_pieces<T>(degree, place, pieces);
    } else {
      differentiate_pieces<T>(degree, place, pieces);
      Vector<T> slope = zero + T(spline.cells(axis));
      if (!spline.closed[axis]) slope = (given < 0) | (given > 1) ? zero : slope;
      for (int piece = 0; piece <= degree; ++piece) pieces[piece] *= slope;
    }
    const int size = spline.size[axis];
    // The first piece comes last, as it overwrites the basis so far.
    for (int piece = degree; piece >= 0; --piece) {
      Indices<T> index = cell + (piece < size ? piece : piece % size);
      index = (index < size ? index : index - size) * stride;
      for (int term = 0; term < terms; ++term) {
        const int from = term * kTermStride, to = from + piece * terms * kTermStride;
        store(weights + to, load(weights + from) * pieces[piece]);
        store_as(offsets + to, load_as<Indices<T>>(offsets + from) + index);
      }
    }
    terms *= degree + 1;
    stride *= size;
  }
}

template <typename T>
void evaluate(const Spline& given, const Coordinates<T>& run, T* __restrict weights,
              int32_t* __restrict offsets) {
  const T* coordinates = run.values;
  const int32_t* divisors = run.divisors;
  const int edges = run.edges, along = run.along, columns = run.columns;
  const Spline spline = given;
  alignas(64) T places[kMaxDimensions * kRunEdges];
  const auto for_all = [&](auto dimensions, auto degree, int along) {
    for (int edge = 0; edge < edges; edge += kLanes<T>) {
      Vector<T> share = Vector<T>{} + 1;
      if (divisors) {
        const Indices<T> divisor = load_as<Indices<T>>(divisors + edge);
        share /= __builtin_convertvector(divisor > 1 ? divisor : 1, Vector<T>);
      }
      store(weights + edge, share);
      store_as(offsets + edge, Indices<T>{});
      evaluate_vector(spline, dimensions, degree, places + edge, along, columns,
                      weights + edge, offsets + edge);
    }
  };
  const bool is_common = spline.degree == 1 && spline.dimensions <= 3 && along < 0;
  with_dimensions(spline, [&](auto dimensions) {
    for (int axis = 0; axis < dimensions; ++axis) {
      store(places + axis * kRunEdges + (edges - 1) / kLanes<T> * kLanes<T>,
            Vector<T>{});
    }
    for (int64_t edge = 0; edge < edges; ++edge) {
      for (int axis = 0; axis < dimensions; ++axis) {
        places[axis * kRunEdges + edge] = coordinates[edge * dimensions + axis];
      }
    }
    if constexpr (dimensions() <= 3) {
      if (is_common) for_all(dimensions, std::integral_constant<int, 1>(), -1);
    }
  });
  if (!is_common) for_all(spline.dimensions, spline.degree, along);
}

inline void read_sources(const int64_t* edges, int count, uint32_t most,
                         int32_t* __restrict sources) {
  for (int64_t edge = 0; edge < count; ++edge) {
    sources[edge] = std::min(uint32_t(edges[2 * edge + kSource]), most);
  }
}

}  // namespace

}  // namespace keras_gdl::cpu

#endif  // KERAS_GDL_CPU_SPLINE_VECTOR_BASIS_H_
