// The passes that forward.cc and backward.cc choose from.
//
// A full layer takes one of four routes, as routes.h decides:
//   Direct, for narrow layers. It makes the rows of the next route from lists of edges.
//   Gather first, for most others. Each row of the plan is gathered, then multiplied by
//   its
//     control point's weights. That is one product for each distinct pair of a node and
//     a control point.
//   Joined, for layers that narrow sharply. One dense product with all control points
//     side by side comes first, and the gather moves the few channels that it leaves.
//   Messages, for the forward pass of max aggregation. Each row is multiplied, then
//     scattered into its edges' messages, which compete at their targets.
// The backward pass is the forward pass on the reversed graph, and its gathered rows
// give the kernel's gradient too.

#ifndef KERAS_GDL_CPU_SPLINE_PASSES_H_
#define KERAS_GDL_CPU_SPLINE_PASSES_H_

#include <optional>

#include "custom_ops/cpu/long_sums.h"
#include "custom_ops/cpu/spline/depthwise.h"
#include "custom_ops/cpu/spline/features.h"
#include "custom_ops/cpu/spline/matrices.h"
#include "custom_ops/cpu/spline/plan_view.h"
#include "custom_ops/cpu/spline/routes.h"

namespace keras_gdl::cpu {

// The kernel's matrices side by side, each padded to whole lines, and then the root
// kernel if it has as many rows.
template <typename T>
struct JoinedKernel {
  JoinedKernel(const Convolution<T>& conv, const Finish<T>& finish)
      : points(conv.spline.control_points()),
        stride(padded<T>(conv.out_channels)),
        has_root(finish.root_kernel && finish.root_channels == conv.in_channels),
        columns((points + has_root) * stride) {
    T* to = values.zeros(int64_t(conv.in_channels) * columns);
    for_each_row(conv, conv.kernel, finish.root_kernel, [&](int64_t at, const T* row) {
      std::copy_n(row, conv.out_channels, to + at);
    });
  }

  // Calls visit(place in the joined matrix, row) for the rows of arrays that aren't
  // null.
  template <typename Value, typename Visit>
  void for_each_row(const Shape& shape, Value* kernel, Value* root_kernel,
                    const Visit& visit) const {
    const int64_t size = int64_t(shape.in_channels) * shape.out_channels;
    for (int point = 0; point < points + has_root; ++point) {
      if (!(point < points ? kernel : root_kernel)) continue;
      Value* matrix = point < points ? kernel + point * size : root_kernel;
      for (int64_t row = 0; row < shape.in_channels; ++row) {
        visit(row * columns + point * stride, matrix + row * shape.out_channels);
      }
    }
  }

  int points, stride;
  bool has_root;
  int columns;
  Buffer<T> values;  // [in_channels, columns]
};

// In a separable layer, `kernel` is the pointwise one.
template <typename T>
struct ForwardWeights {
  ForwardWeights(const Convolution<T>& conv, const Finish<T>& finish)
      : is_depthwise(conv.is_depthwise) {
    if (is_depthwise && !finish.pointwise_kernel) return;
    root = {finish.root_kernel, 1, finish.root_channels, conv.out_channels};
    if (is_depthwise) {
      kernel = {finish.pointwise_kernel, 1, conv.in_channels, conv.out_channels};
    } else if (is_joined<T>(conv.geometry(), widths_of(conv))) {
      joined.emplace(conv, finish);
      kernel = {joined->values.data(), 1, conv.in_channels, joined->columns};
    } else {
      kernel = {conv.kernel, conv.spline.control_points(), conv.in_channels,
                conv.out_channels};
    }
  }

  void pack(const Threads& threads, const UsedPoints& used) {
    joined || is_depthwise ? kernel.pack(threads) : kernel.pack(threads, used);
    root.pack(threads);
  }

  bool is_depthwise;
  std::optional<JoinedKernel<T>> joined;
  Matrices<T> kernel, root;
};

// Packing all used weights ahead pays when each is read a few times.
template <typename T>
bool reuses_weights(const Shape& shape, PlanView<T> plan) {
  const double entries = double(shape.num_edges) * shape.spline.support();
  return plan.has_lists() || (int64_t(plan.buckets()) * shape.signals > 2 &&
                              entries * shape.signals > 8.0 * plan.used().count);
}

// Calls `add(tile)` for each of a bucket's tiles. It adds to `count` values at `sums`.
// Only a hub, or a dense graph, gives a bucket more tiles than one run takes.
template <typename T, typename Add>
void add_tiles(Range tiles, T* sums, int64_t count, const Add& add) {
  constexpr int kShortBucket = 4;
  const int run = tiles.size() > kShortBucket ? 1 : kShortBucket;
  LongSums().in_runs(tiles.size(), run, sums, count, [&](int64_t first, int64_t last) {
    for (int64_t tile = first; tile < last; ++tile) add(tiles.first + int(tile));
  });
}

// to[owner] += panel[row] for each row of a block.
template <typename T>
void add_to_owners(const Block<T>& block, const T* panel, int columns, T* to,
                   int64_t stride) {
  for (int row = 0; row < block.rows; ++row) {
    T* __restrict sum = to + block.owners[row] * stride;
    for (int c = 0; c < columns; ++c) sum[c] += panel[row * kPanel<T> + c];
  }
}

// Fills `output` with the largest messages and their edges, or with 0 and -1.
template <typename T>
void send_messages(const Convolution<T>& conv, PlanView<T> plan,
                   const Matrices<T>& kernel, const Output<T>& output,
                   const Threads& threads);

template <typename T>
void send_along_lists(const Convolution<T>& conv, PlanView<T> plan,
                      const Matrices<T>& kernel, const Output<T>& output,
                      const Threads& threads);

// The gradient for the output of a step that ends in an activation.
template <typename T>
struct Upstream {
  const T* values;
  int signals, rows, channels;
  const int32_t* winners;  // Null unless the step is a max aggregation.
  Activation activation = Activation::kLinear;
  const T* output = nullptr;
  T* bias_gradient = nullptr;
};

// The gradient before the activation, with the winners behind each row's values. Its
// sum over the rows is the bias's gradient.
template <typename T>
Features<T> prepare_upstream(const Upstream<T>& upstream, Buffer<T>& storage,
                             const Threads& threads);

// The gradient for `pseudo`, from lists and from tiles.
template <typename T>
void differentiate_along_lists(const Convolution<T>& conv, PlanView<T> plan,
                               const Features<T>& upstream, T* gradient,
                               const Threads& threads);

template <typename T>
void differentiate_pseudo(const Convolution<T>& conv, PlanView<T> plan,
                          const Features<T>& upstream, T* gradient,
                          const Threads& threads);

// The two products of a backward pass. `upstream` reaches the nodes along the plan
// through `kernel`, and directly through `root_kernel`. Either way may be null.
template <typename T>
struct BackwardProducts {
  const Convolution<T>& conv;  // For its nodes.
  const PlanView<T>* plan;
  Features<T> upstream;
  int columns;  // Of the upstream gradient and of both kernels.
  const T* kernel;
  const T* root_kernel;
  // Null unless they are wanted.
  T* nodes_gradient;
  T* kernel_gradient;
  T* root_gradient;
};

template <typename T>
void multiply_backward(const BackwardProducts<T>& products, const Threads& threads);

template <typename T>
void forward_depthwise(const Convolution<T>& conv, const Finish<T>& finish,
                       PlanView<T> plan, const ForwardWeights<T>& weights,
                       const Output<T>& output, const Threads& threads);

template <typename T>
void backward_depthwise(const Convolution<T>& conv, const Finish<T>& finish,
                        PlanView<T> plan, const Features<T>& upstream,
                        const Gradients<T>& gradients, const Threads& threads);

}  // namespace keras_gdl::cpu

#endif  // KERAS_GDL_CPU_SPLINE_PASSES_H_
