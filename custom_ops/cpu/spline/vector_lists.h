// The microkernels that follow a run of one owner's edges. Each takes a few vectors of
// the columns through all the edges, and then the next few.

#ifndef KERAS_GDL_CPU_SPLINE_VECTOR_LISTS_H_
#define KERAS_GDL_CPU_SPLINE_VECTOR_LISTS_H_

#include "custom_ops/cpu/spline/vector_entries.h"

namespace keras_gdl::cpu {
namespace {

// Some columns of a row, in registers.
template <typename T, int Vectors>
struct Strip {
  Vector<T> at[Vectors] = {};

  Strip() = default;
  [[gnu::always_inline]] explicit Strip(const T* from) {
    KERAS_GDL_UNROLL for (int v = 0; v < Vectors; ++v) at[v] =
        load(from + v * kLanes<T>);
  }

  [[gnu::always_inline]] void store_to(T* to) const {
    KERAS_GDL_UNROLL for (int v = 0; v < Vectors; ++v) store(to + v * kLanes<T>, at[v]);
  }
  [[gnu::always_inline]] Strip& add(T factor, const Strip& other) {
    KERAS_GDL_UNROLL for (int v = 0; v < Vectors; ++v) at[v] += factor * other.at[v];
    return *this;
  }
  [[gnu::always_inline]] void add(const Strip& factors, const Strip& other) {
    KERAS_GDL_UNROLL for (int v = 0; v < Vectors; ++v) {
      at[v] += factors.at[v] * other.at[v];
    }
  }
  [[gnu::always_inline]] void multiply(const Strip& other) {
    KERAS_GDL_UNROLL for (int v = 0; v < Vectors; ++v) at[v] *= other.at[v];
  }
};

// Calls function(first column, an empty strip of the right width).
template <typename T, int Most = kGatheredVectors, typename Function>
void for_strips(int columns, const Function& function) {
  for_column_groups<T, Most>(columns, [&](int column, auto vectors) {
    function(column, Strip<T, vectors.value>());
  });
}

// Calls function(the edges from some term on, a constant number of terms) for groups
// that cover all terms.
template <typename T, int Most, typename Function>
void for_term_groups(Edges<T> edges, const Function& function) {
  for (; edges.terms >= Most; edges.terms -= Most) {
    function(edges, std::integral_constant<int, Most>());
    edges.weights += Most * kTermStride;
    edges.offsets += Most * kTermStride;
  }
  if constexpr (Most > 1) {
    if (edges.terms) for_term_groups<T, Most == 8 ? 4 : 1>(edges, function);
  }
}

template <typename Strip, typename T>
[[gnu::always_inline]] inline void prefetch(const T* row) {
  constexpr int kSize = sizeof(Strip) / sizeof(T);
  KERAS_GDL_UNROLL for (int c = 0; c < kSize; c += kLine<T>) {
    __builtin_prefetch(row + c, 0, 3);
  }
}

// Also starts to fetch a later edge's.
template <typename Strip, typename T>
[[gnu::always_inline]] inline Strip neighbour(const int32_t* number, const T* rows,
                                              int64_t stride) {
  prefetch<Strip>(opaque(rows + number[kEdgesAhead] * stride));
  return Strip(opaque(rows + number[0] * stride));
}

// Adds the table's rows at an edge's control points, weighted by its basis.
template <int Terms, typename Strip, typename T>
[[gnu::always_inline]] inline void interpolate(const T* weights, const int32_t* offsets,
                                               const T* table, Strip& sums) {
  KERAS_GDL_UNROLL for (int at = 0; at < Terms * kTermStride; at += kTermStride) {
    sums.add(weights[at], Strip(opaque(table + offsets[at])));
  }
}

template <typename Strip, typename T>
[[gnu::always_inline]] inline Strip interpolate(const Edges<T>& edges, int64_t edge,
                                                const T* table) {
  Strip sums;
  const int64_t end = edge + edges.terms * kTermStride;
  for (; edge + 4 * kTermStride <= end; edge += 4 * kTermStride) {
    interpolate<4>(edges.weights + edge, edges.offsets + edge, table, sums);
  }
  for (; edge < end; edge += kTermStride) {
    interpolate<1>(edges.weights + edge, edges.offsets + edge, table, sums);
  }
  return sums;
}

template <typename T>
void keep_won(const Edges<T>& edges, const Neighbourhood<T>& from, T* __restrict to) {
  const int winners = from.winners;
  for (int64_t edge = 0; edge < edges.count; ++edge) {
    const T* row = from.first + edges.neighbours[edge] * from.stride;
    const T* later = from.first + edges.neighbours[edge + kEdgesAhead] * from.stride;
    for (int c = 0; c < winners; c += kLanes<T>, to += kLanes<T>) {
      __builtin_prefetch(later + c), __builtin_prefetch(later + winners + c);
      store(to, load_won(row + c, winners, edges.indices[edge]));
    }
  }
}

// Calls visit(weight, offset) for an edge's terms. Several offsets are loaded before
// anything is stored, for the reason that tile_reader.cc gives.
template <int Terms, typename T, typename Visit>
[[gnu::always_inline]] inline void for_each_offset(const T* weights,
                                                   const int32_t* offsets,
                                                   const Visit& visit) {
  constexpr int kAtOnce = std::min(Terms, 4);
  KERAS_GDL_UNROLL for (int first = 0; first < Terms; first += kAtOnce) {
    int64_t at[kAtOnce];
    KERAS_GDL_UNROLL for (int term = 0; term < kAtOnce; ++term) {
      at[term] = opaque(int64_t(offsets[(first + term) * kTermStride]));
    }
    KERAS_GDL_UNROLL for (int term = 0; term < kAtOnce; ++term) {
      visit(weights[(first + term) * kTermStride], at[term]);
    }
  }
}

template <typename Strip, int Terms, typename T>
[[gnu::noinline]] void spread_strip(const Edges<T>& edges, const T* rows,
                                    int64_t stride, T* table) {
  const T* weights = edges.weights;
  const int32_t *offsets = edges.offsets, *number = edges.neighbours;
  for (const int32_t* end = number + edges.count; number < end; ++number) {
    const Strip values = neighbour<Strip>(number, rows, stride);
    for_each_offset<Terms>(weights, offsets,
                           [&](T weight, int64_t at) KERAS_GDL_INLINE {
                             T* to = opaque(table + at);
                             Strip(to).add(weight, values).store_to(to);
                           });
    weights = opaque(weights + 1), offsets = opaque(offsets + 1);
  }
}

template <typename T>
void spread(const Edges<T>& all, const Neighbourhood<T>& from, Table<T> sums) {
  for_strips<T>(sums.columns, [&](int column, auto strip) {
    for_term_groups<T, 8>(all, [&](const Edges<T>& edges, auto terms) {
      spread_strip<decltype(strip), terms.value>(edges, from.first + column,
                                                 from.stride, sums.first + column);
    });
  });
}

template <typename Strip, int Terms, typename T>
[[gnu::noinline]] void spread_in_registers(const Edges<T>& edges, const T* rows,
                                           int64_t stride, T* table) {
  Strip held[Terms];
  const T* weights = edges.weights;
  const int32_t* number = edges.neighbours;
  for (const int32_t* end = number + edges.count; number < end; ++number) {
    const Strip values = neighbour<Strip>(number, rows, stride);
    KERAS_GDL_UNROLL for (int term = 0; term < Terms; ++term) {
      held[term].add(weights[term * kTermStride], values);
    }
    weights = opaque(weights + 1);
  }
  KERAS_GDL_UNROLL for (int term = 0; term < Terms; ++term) {
    T* to = table + edges.offsets[term * kTermStride];
    held[term].add(1, Strip(to)).store_to(to);
  }
}

template <typename T>
void spread_in_one_cell(const Edges<T>& all, const Neighbourhood<T>& from,
                        Table<T> sums) {
  const auto for_strip = [&](int column, auto strip) {
    constexpr bool kFitsEight = 16 * sizeof strip <= kVectorRegisters * kVectorBytes;
    for_term_groups<T, kFitsEight ? 8 : 4>(all, [&](const Edges<T>& edges, auto terms) {
      spread_in_registers<decltype(strip), terms.value>(
          edges, from.first + column, from.stride, sums.first + column);
    });
  };
  for_strips<T, 2>(sums.columns, for_strip);
}

template <typename T>
void file(const uint64_t* mask, int words, Table<T> sums, uint16_t owner,
          const Panels<T>& shared) {
  const Panels<T> panels = shared;
  const auto move = [&](auto lines) {
    using Line = Strip<T, kLine<T> / kLanes<T>>;
    for_each_bit(mask, words, [&](int64_t rank) KERAS_GDL_INLINE {
      const int64_t row = panels.counts[rank]++;
      T* from = sums.first + rank * lines * kLine<T>;
      T* to = panels.first + panels.starts[rank] + row * kPanel<T>;
      panels.owners[rank * panels.most_rows + row] = owner;
      KERAS_GDL_UNROLL for (int c = 0; c < lines.value * kLine<T>; c += kLine<T>) {
        // Stores that miss the cache wait for one another. So fetch the next row now.
        __builtin_prefetch(to + kPanel<T> + c, 1);
        Line(from + c).store_to(to + c);
        Line().store_to(from + c);
      }
    });
  };
  with_constant<kPanel<T> / kLine<T>>(sums.columns / kLine<T>, move);
}

template <typename Strip, int Terms, typename T>
[[gnu::noinline]] void convolve_strip(const Edges<T>& edges, const T* rows,
                                      int64_t stride, const T* kernel, T* sums) {
  Strip total;
  const T* weights = edges.weights;
  const int32_t *offsets = edges.offsets, *number = edges.neighbours;
  for (const int32_t* end = number + edges.count; number < end; ++number) {
    Strip factors;
    interpolate<Terms>(weights, offsets, kernel, factors);
    total.add(factors, neighbour<Strip>(number, rows, stride));
    weights = opaque(weights + 1), offsets = opaque(offsets + 1);
  }
  total.add(1, Strip(sums)).store_to(sums);
}

template <typename T>
void convolve(const Edges<T>& all, const Neighbourhood<T>& from, Table<const T> kernel,
              T* sums) {
  for_strips<T>(kernel.columns, [&](int column, auto strip) {
    for_term_groups<T, 8>(all, [&](const Edges<T>& edges, auto terms) {
      convolve_strip<decltype(strip), terms.value>(edges, from.first + column,
                                                   from.stride, kernel.first + column,
                                                   sums + column);
    });
  });
}

template <typename Strip, int Terms, typename T>
[[gnu::noinline]] void walk_back_strip(const Edges<T>& edges, const T* rows,
                                       int64_t stride, const T* kernel, const T* own,
                                       T* for_own, T* for_kernel) {
  Strip total;
  const Strip source(own);
  const T* weights = edges.weights;
  const int32_t *offsets = edges.offsets, *number = edges.neighbours;
  for (const int32_t* end = number + edges.count; number < end; ++number) {
    const Strip upstream = neighbour<Strip>(number, rows, stride);
    Strip factors, products = source;
    products.multiply(upstream);
    for_each_offset<Terms>(weights, offsets,
                           [&](T weight, int64_t at) KERAS_GDL_INLINE {
                             factors.add(weight, Strip(opaque(kernel + at)));
                             T* to = opaque(for_kernel + at);
                             Strip(to).add(weight, products).store_to(to);
                           });
    total.add(factors, upstream);
    weights = opaque(weights + 1), offsets = opaque(offsets + 1);
  }
  total.add(1, Strip(for_own)).store_to(for_own);
}

template <typename T>
void walk_back(const Edges<T>& all, const Neighbourhood<T>& from, Table<const T> kernel,
               const T* own, T* for_own, T* for_kernel) {
  for_strips<T, kMaxVectors>(kernel.columns, [&](int column, auto strip) {
    for_term_groups<T, 8>(all, [&](const Edges<T>& edges, auto terms) {
      walk_back_strip<decltype(strip), terms.value>(
          edges, from.first + column, from.stride, kernel.first + column, own + column,
          for_own + column, for_kernel + column);
    });
  });
}

// The rule is that of `beats`. As an unsigned number, the winner -1 is the last edge.
template <typename T>
[[gnu::always_inline]] inline void keep_larger(Vector<T> value, Integers<T> edge, T* to,
                                               int winners) {
  typedef std::make_unsigned_t<Integer<T>> Unsigned
      __attribute__((vector_size(kVectorBytes)));
  const Vector<T> best = load(to);
  const auto winner = load_as<Integers<T>>(to + winners);
  const auto is_earlier = Unsigned(edge) < Unsigned(winner);
  const auto is_nan = value != value;
  const auto wins = (value > best) | (is_nan & (best == best)) |
                    (is_earlier & (is_nan | (value == best)));
  store(to, wins ? value : best);
  store_as(to + winners, wins ? edge : winner);
}

template <typename T>
void merge(const T* from, const Maxima<T>& to) {
  for (int c = 0; c < to.winners; c += kLanes<T>) {
    keep_larger(load(from + c), load_as<Integers<T>>(from + to.winners + c),
                to.first + c, to.winners);
  }
}

template <typename T>
void contend(const Edges<T>& run, const Neighbourhood<T>& factors, Table<const T> table,
             const Maxima<T>& shared) {
  for_strips<T>(table.columns, [&](int column, auto strip) {
    using Strip = decltype(strip);
    const Edges<T> edges = run;
    const Maxima<T> maxima = shared;
    for (int64_t edge = 0; edge < edges.count; ++edge) {
      Strip message = interpolate<Strip>(edges, edge, table.first + column);
      if (factors.first)
        message.multiply(neighbour<Strip>(edges.neighbours + edge,
                                          factors.first + column, factors.stride));
      T* first = maxima.first + column;
      const T* later = first + edges.neighbours[edge + kEdgesAhead] * maxima.stride;
      prefetch<Strip>(later), prefetch<Strip>(later + maxima.winners);
      T* to = first + edges.neighbours[edge] * maxima.stride;
      const Integers<T> index = Integers<T>{} + edges.indices[edge];
      KERAS_GDL_UNROLL for (const Vector<T> value : message.at) {
        keep_larger(value, index, to, maxima.winners);
        to += kLanes<T>;
      }
    }
  });
}

template <typename T>
void project(const Edges<T>& edges, const Neighbourhood<T>& from, const T* factors,
             Table<const T> table, T* sums, int64_t stride) {
  for (int64_t edge = 0; edge < edges.count; ++edge) {
    Vector<T> sum{};
    for_strips<T>(table.columns, [&](int column, auto strip) {
      using Strip = decltype(strip);
      strip = interpolate<Strip>(edges, edge, table.first + column);
      if (factors) strip.multiply(Strip(factors + column));
      strip.multiply(
          neighbour<Strip>(edges.neighbours + edge, from.first + column, from.stride));
      KERAS_GDL_UNROLL for (const Vector<T> products : strip.at) sum += products;
    });
    sums[edges.indices[edge] * stride] += sum_of_lanes<T>(sum);
  }
}

}  // namespace

}  // namespace keras_gdl::cpu

#endif  // KERAS_GDL_CPU_SPLINE_VECTOR_LISTS_H_
