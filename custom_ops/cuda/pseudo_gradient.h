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

// A term's threads read 128 consecutive bytes at a time, and the first adds their sums.
template <typename T, typename Products>
struct MultiplyTerms {
  static constexpr int kTeam = 128 / sizeof(Quad<T>);
  struct Shared {
    T sums[kThreads];
  };

  PseudoGradient<T> task;
  Messages<T, Products> messages;
  Upstream<T> upstream;

  __device__ void operator()(int64_t job, Shared& shared) const {
    const Part<T>& part = messages.part;
    const int64_t term = (job * kThreads + this_thread()) / kTeam;
    const int place = int(term) / part.support, member = this_thread() % kTeam;
    const bool is_term = term < part.pairs.max_items;
    T dot = 0;
    for (int lane = member; is_term && lane < upstream.values.lanes(); lane += kTeam) {
      const Quad<T> product = messages.products.quad(part.to_pairs[term].index, lane);
      const Quad<T> seen = upstream.seen(part.targets[place], lane, part.edges, place);
#pragma unroll
      for (int i = 0; i < kQuad; ++i) dot += product.values[i] * seen.values[i];
    }
    shared.sums[this_thread()] = dot;
    __syncthreads();
    if (member || !is_term) return;
#pragma unroll
    for (int i = 1; i < kTeam; ++i) dot += shared.sums[this_thread() + i];
    task.dots[term] = task.degrees ? dot / T(task.degrees[part.targets[place]]) : dot;
  }
};

// A thread has one axis of an edge.
template <typename T>
void add_slopes(const Device& device, const PseudoGradient<T>& task,
                const Part<T>& part) {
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

// Adds the share of one band.
template <typename T, typename Products>
void add_pseudo_gradient(const Device& device, const PseudoGradient<T>& task,
                         const Messages<T, Products>& messages,
                         const Upstream<T>& upstream) {
  using Kernel = MultiplyTerms<T, Products>;
  launch(device, divide_up(messages.part.pairs.max_items, kThreads / Kernel::kTeam),
         Kernel{task, messages, upstream});
  add_slopes(device, task, messages.part);
}

}  // namespace keras_gdl::gpu

#endif  // KERAS_GDL_CUDA_PSEUDO_GRADIENT_H_
