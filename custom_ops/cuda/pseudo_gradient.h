// The gradient for the pseudo-coordinates: for each edge, the sum over its terms of
// product[pair] . upstream[target], times the term's derivative.

#ifndef KERAS_GDL_CUDA_PSEUDO_GRADIENT_H_
#define KERAS_GDL_CUDA_PSEUDO_GRADIENT_H_

#include "custom_ops/cuda/reductions.h"
#include "custom_ops/cuda/terms.h"

namespace keras_gdl::gpu {

template <typename T>
struct PseudoGradient {
  Spline spline;
  const T* pseudo;
  const int32_t* degrees;
  T* dots;  // Scratch, with a value for each term of a part.
  T* gradient;
};

// Adds the share of one band. A thread has a term first, and then an edge's axis.
template <typename T>
void add_pseudo_gradient(const Device& device, const PseudoGradient<T>& task,
                         const Messages<T>& messages, const Upstream<T>& upstream) {
  const Part<T> part = messages.part;
  const Table<T> products = messages.products;
  for_each(device, part.pairs.max_items, [=] __device__(int64_t term) {
    const int place = int(term) / part.support;
    const int pair = part.to_pairs[term].index, target = part.targets[place];
    T dot = 0;
    for (int lane = 0; lane < products.lanes(); ++lane) {
      const Quad<T> product = products.quad(pair, lane);
      const Quad<T> seen = upstream.seen(target, lane, part.edges, place);
#pragma unroll
      for (int i = 0; i < kQuad; ++i) dot += product.values[i] * seen.values[i];
    }
    task.dots[term] = task.degrees ? dot / T(task.degrees[target]) : dot;
  });
  const int dimensions = task.spline.dimensions;
  for_each(device, part.num_edges * dimensions, [=] __device__(int64_t index) {
    const int place = int(index) / dimensions, axis = int(index) % dimensions;
    const int64_t first = int64_t(part.edges[place]) * dimensions;
    T sum = 0;
#pragma unroll 1
    for (int number = 0; number < part.support; ++number) {
      sum += task.dots[place * part.support + number] *
             evaluate_term(task.spline, task.pseudo + first, number, axis).weight;
    }
    task.gradient[first + axis] += sum;
  });
}

}  // namespace keras_gdl::gpu

#endif  // KERAS_GDL_CUDA_PSEUDO_GRADIENT_H_
