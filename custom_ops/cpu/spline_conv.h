// SplineConv on the CPU, for T = float or double. Shapes come from validation.h.
//
// The results have the same bits for any number of threads, with a given plan or
// without. Whatever plans throws std::invalid_argument for an edge out of range, and
// every function may throw std::bad_alloc.

#ifndef KERAS_GDL_CPU_SPLINE_CONV_H_
#define KERAS_GDL_CPU_SPLINE_CONV_H_

#include <cstdint>
#include <memory>

#include "custom_ops/convolution.h"
#include "custom_ops/cpu/threads.h"

namespace keras_gdl::cpu {

enum class Pass { kForward, kBackward };

// Enough for about 3.5 million edges in three dimensions at degree 1.
constexpr int64_t kTrainingBudget = 256 << 20;

// What decides a layer's route, besides its geometry. Zeros stand for a wide layer.
struct Widths {
  int in_channels = 0, out_channels = 0;
  bool is_depthwise = false;
};

inline Widths widths_of(const Shape& shape) {
  return {shape.in_channels, shape.out_channels, shape.is_depthwise};
}

template <typename T>
struct PlanRequest {
  Geometry geometry;
  const int64_t* edges;  // [num_edges, 2]
  const T* pseudo;       // [num_edges, dimensions]
  Pass pass;
  // If the expanded tiles would take more bytes, the plan holds the edges' order alone.
  int64_t budget;
  Widths widths = {};
};

template <typename T>
int64_t plan_bytes(const PlanRequest<T>& request);

// Fills plan_bytes(request) bytes, aligned to 8. They hold no pointer, so they may
// move.
template <typename T>
void make_plan(const PlanRequest<T>& request, void* plan, const Threads& threads);

// A pass makes a plan of its own, unless these bytes serve it.
struct PlanBytes {
  const void* data = nullptr;
  int64_t size = 0;
};

// Whether make_plan has made them in this process, for the same numbers of nodes and
// edges, and the same route.
template <typename T>
bool serves(PlanBytes plan, const PlanRequest<T>& request);

// The kernel and the root kernel as the forward pass reads them, for weights that never
// change. Threads may share them. They may point into the arrays that they came from.
template <typename T>
struct ForwardWeights;

// Reads the spline, the aggregation, the numbers of channels and the weights alone.
template <typename T>
std::shared_ptr<const ForwardWeights<T>> pack_weights(const Convolution<T>& conv,
                                                      const Finish<T>& finish,
                                                      const Threads& threads);

// Max aggregation needs `output.winners` even where no backward pass follows.
template <typename T>
void forward(const Convolution<T>& conv, const Finish<T>& finish,
             const Output<T>& output, const Threads& threads, PlanBytes plan = {},
             const ForwardWeights<T>* weights = nullptr);

// The roots, if there are any, must be the nodes.
template <typename T>
void backward(const Convolution<T>& conv, const Finish<T>& finish,
              const Gradients<T>& gradients, const Threads& threads,
              PlanBytes plan = {});

}  // namespace keras_gdl::cpu

#endif  // KERAS_GDL_CPU_SPLINE_CONV_H_
