// What the passes add up along the plan, for reduce() in segments.h.

#ifndef KERAS_GDL_CUDA_REDUCTIONS_H_
#define KERAS_GDL_CUDA_REDUCTIONS_H_

#include "custom_ops/cuda/plan.h"
#include "custom_ops/cuda/tables.h"

namespace keras_gdl::gpu {

// The edges' messages. `Products` is a table of the pairs, or reads like one.
template <typename T, typename Products>
struct Messages {
  Part<T> part;
  Products products;

  __device__ Quad<T> of(int place, int lane) const {
    const Link<T>* links = part.to_pairs + place * part.support;
    Quad<T> message{};
#pragma unroll 4
    for (int number = 0; number < part.support; ++number) {
      const Link<T> link = links[number];
      const Quad<T> product = products.quad(link.index, lane);
      message.merge(product, link.weight);
    }
    return message;
  }
};

// Updates a quad with one read and one write.
template <typename T>
__device__ void add_to(Quad<T>& stored, Quad<T> partial) {
  const Quad<T> before = stored;
  partial.merge(before);
  stored = partial;
}

template <typename T, typename Products>
struct SumMessages {
  using Partial = Quad<T>;
  Messages<T, Products> messages;
  Table<T> sums;

  __device__ void add(Partial& sum, int place, int lane) const {
    sum.merge(messages.of(place, lane));
  }
  __device__ void store(const Partial& sum, int, int target, int lane) const {
    add_to(sums.quad(target, lane), sum);
  }
};

template <typename T>
struct Largest {
  Quad<T> values{};
  Quad<int32_t> winners{{-1, -1, -1, -1}};

  // `other` must not be empty.
  __device__ void merge(const Largest other) {
#pragma unroll
    for (int i = 0; i < kQuad; ++i) {
      const T value = other.values.values[i];
      const int32_t edge = other.winners.values[i];
      if (!beats(value, edge, values.values[i], winners.values[i])) continue;
      values.values[i] = value;
      winners.values[i] = edge;
    }
  }
};

template <typename T, typename Products>
struct CompareMessages {
  using Partial = Largest<T>;
  Messages<T, Products> messages;
  Table<T> values;
  Table<int32_t> winners;

  __device__ void add(Partial& best, int place, int lane) const {
    const int32_t edge = messages.part.edges[place];
    best.merge({messages.of(place, lane), {{edge, edge, edge, edge}}});
  }
  __device__ void store(const Partial& best, int, int target, int lane) const {
    Partial all{values.quad(target, lane), winners.quad(target, lane)};
    all.merge(best);
    values.quad(target, lane) = all.values;
    winners.quad(target, lane) = all.winners;
  }
};

// The gradient that arrives at the aggregates.
template <typename T>
struct Upstream {
  Table<T> values;
  // Unless this has no array, an edge sees only the values that it won.
  Table<int32_t> winners;

  Upstream band(int first, int width) const {
    return {values.band(first, width), winners.band(first, width)};
  }

  __device__ Quad<T> seen(int target, int lane, const int32_t* edges, int index) const {
    Quad<T> found = values.quad(target, lane);
    if (!winners.values) return found;
    const Quad<int32_t> won = winners.quad(target, lane);
    const int32_t edge = edges[index];
#pragma unroll
    for (int i = 0; i < kQuad; ++i) {
      if (won.values[i] != edge) found.values[i] = 0;
    }
    return found;
  }
};

template <typename T>
struct GatherUpstream {
  using Partial = Quad<T>;
  Part<T> part;
  Upstream<T> upstream;
  Table<T> gathered;

  __device__ void add(Partial& sum, int term, int lane) const {
    const Link<T> link = part.to_targets[term];
    sum.merge(upstream.seen(link.index, lane, part.term_edges, term), link.weight);
  }
  __device__ void store(const Partial& sum, int pair, int, int lane) const {
    gathered.quad(pair, lane) = sum;
  }
};

template <typename T, typename Products>
struct SumPairs {
  using Partial = Quad<T>;
  const int32_t* source_pairs;
  Products products;
  Table<T> sums;

  __device__ void add(Partial& sum, int item, int lane) const {
    const Quad<T> product = products.quad(source_pairs[item], lane);
    sum.merge(product);
  }
  __device__ void store(const Partial& sum, int, int source, int lane) const {
    add_to(sums.quad(source, lane), sum);
  }
};

}  // namespace keras_gdl::gpu

#endif  // KERAS_GDL_CUDA_REDUCTIONS_H_
