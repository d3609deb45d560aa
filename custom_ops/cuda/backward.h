// The backward pass of plan.h. Every gradient starts at zero, and the signals, parts
// and bands add their shares in turn.

#ifndef KERAS_GDL_CUDA_BACKWARD_H_
#define KERAS_GDL_CUDA_BACKWARD_H_

#include "custom_ops/cuda/bias_gradient.h"
#include "custom_ops/cuda/forward.h"
#include "custom_ops/cuda/pseudo_gradient.h"
#include "custom_ops/cuda/weight_gradient.h"

namespace keras_gdl::gpu {

// Takes the caller's gradient back through the activation, into a table.
template <typename T, typename X>
void read_upstream(const Device& device, const Layer<T, X>& layer,
                   const Gradients<T, X>& gradients, int first_signal,
                   const Table<T>& to) {
  const int targets = layer.conv.targets;
  const int64_t first = int64_t(first_signal) * targets * to.columns;
  const Activation activation = layer.finish.activation;
  for_each_value(device, to, targets, [=] __device__(int64_t at, int64_t row, int c) {
    T value = at < 0 ? T(0) : T(gradients.upstream[first + at]);
    if (at >= 0 && activation != Activation::kLinear) {
      const T output = T(gradients.output[first + at]);
      if (activation == Activation::kRelu && !(output > 0)) value = 0;
      if (activation == Activation::kElu && output < 0) value *= output + 1;
    }
    to.at(row, c) = value;
  });
}

// Adds to `sums` unless that has no array. Each value of `upstream` becomes its share
// of the diagonal's gradient.
template <typename T, typename X>
void through_diagonal(const Device& device, const NodeRows<X>& roots, const T* diagonal,
                      const Table<T>& upstream, const Table<T>& sums) {
  for_each_value(device, upstream, roots.nodes,
                 [=] __device__(int64_t at, int64_t row, int c) {
                   if (at < 0) return;
                   if (sums.values)
                     sums.at(row, c) += upstream.at(row, c) * diagonal[c];
                   upstream.at(row, c) *= T(roots.values[at]);
                 });
}

// In one launch, where a memset for each would take five.
template <typename T>
struct Clearing {
  static constexpr int kArrays = 5;
  T* arrays[kArrays];  // Null for one that isn't wanted.
  int64_t sizes[kArrays];

  __device__ void operator()(int64_t index) const {
#pragma unroll
    for (int i = 0; i < kArrays; ++i) {
      if (arrays[i] && index < sizes[i]) arrays[i][index] = 0;
    }
  }
  void run(const Device& device) const {
    int64_t most = 0;
    for (int i = 0; i < kArrays; ++i) most = std::max(most, arrays[i] ? sizes[i] : 0);
    for_each(device, most, *this);
  }
};

template <typename T, typename X>
class BackwardPass {
 public:
  BackwardPass(const Layer<T, X>& layer, const Gradients<T, X>& wanted,
               const Plan<T>& plan, const Device& device)
      : layer_(layer),
        wanted_(wanted),
        plan_(plan),
        device_(device),
        channels_(layer.conv.in_channels),
        filters_(layer.conv.out_channels),
        messages_(layer.conv.message_channels()),
        bands_(layer.conv, plan,
               std::max({wanted.nodes ? channels_ : 0, messages_, filters_}),
               device.limits) {
    const Shape& shape = layer.conv;
    const int64_t signals = bands_.signals();
    upstream_ = arriving_ = allocate_targets<T>(filters_);
    if (layer.finish.pointwise_kernel) arriving_ = allocate_targets<T>(messages_);
    if (shape.aggregation == Aggregation::kMax) {
      winners_ = allocate_targets<int32_t>(messages_);
    }
    by_message_ = bands_.allocate_pairs(device, messages_);
    windows_ = bands_.allocate_windows(device);
    if (wanted.nodes) {
      sums_ = bands_.template allocate_nodes<T>(device, shape.sources, channels_);
      by_channel_ = bands_.allocate_pairs(device, shape.is_depthwise ? 0 : channels_);
    }
    if (wanted.pseudo) dots_ = allocate<T>(device, plan.max_terms());
    if (wanted.kernel || wanted.root_kernel || wanted.pointwise_kernel) {
      const int pairs = shape.is_depthwise ? 0 : plan.max_pairs();
      const int64_t rows = signals * std::max(pairs, shape.targets);
      spares_ = allocate_spares<T>(device, rows, channels_, filters_);
    }
    if (wanted.bias || has_diagonal_root(layer)) {
      rounds_ = allocate_rounds<T>(device, signals * shape.targets, filters_);
    }
  }

  void run() const {
    const Shape& shape = layer_.conv;
    for (int64_t first = 0; first < shape.signals; first += bands_.signals()) {
      const int signals =
          int(std::min<int64_t>(bands_.signals(), shape.signals - first));
      const Signals some{int(first),
                         Table<T>::over(upstream_, signals, filters_),
                         {Table<T>::over(arriving_, signals, messages_),
                          Table<int32_t>::over(winners_, signals, messages_)},
                         Table<T>::over(sums_, signals, channels_)};
      read_upstream(device_, layer_, wanted_, some.first, some.upstream);
      if (winners_) {
        read_table(device_, wanted_.winners + first * shape.targets * messages_,
                   shape.targets, some.arriving.winners, -1);
      }
      if (layer_.finish.pointwise_kernel) differentiate_pointwise(some);
      fill_bytes(device_, sums_, some.sums.size(shape.sources), 0);
      for (int index = 0; channels_ && index < plan_.parts(); ++index) {
        const Part<T> part = plan_.part(index);
        for (int column = 0; column < messages_; column += bands_.width()) {
          if (wanted_.pseudo) differentiate_pseudo(some, part, column);
          if (wanted_.nodes || wanted_.kernel) differentiate_pairs(some, part, column);
        }
      }
      differentiate_finish(some);
      if (!sums_) continue;
      write_table(device_, some.sums, shape.sources,
                  wanted_.nodes + first * shape.sources * channels_);
    }
  }

 private:
  struct Signals {
    int first;
    Table<T> upstream;     // The gradient before the activation.
    Upstream<T> arriving;  // That for the aggregates.
    Table<T> sums;         // That for the nodes.
  };

  void differentiate_pointwise(const Signals& some) const {
    const Groups nodes = Groups::of_nodes(layer_.conv.targets, some.upstream.signals);
    multiply_rows<T, X>(device_, layer_.product, nodes, some.upstream,
                        matrices(layer_.finish.pointwise_kernel), some.arriving.values,
                        Write::kSet);
    if (!wanted_.pointwise_kernel) return;
    add_weight_gradient<T, X>(
        device_, layer_.product,
        {nodes,
         aggregates_of(layer_.conv, wanted_.aggregated, some.first, nodes.signals),
         some.upstream, matrices(wanted_.pointwise_kernel), spares_});
  }

  void differentiate_pseudo(const Signals& some, const Part<T>& part,
                            int column) const {
    const Upstream<T> band = some.arriving.band(column, bands_.width());
    const PseudoGradient<T> task{layer_.conv.spline, layer_.conv.pseudo,
                                 plan_.degrees(), dots_, wanted_.pseudo};
    with_messages(device_, layer_, part, some.first, column,
                  like(band.values, by_message_), [&](const auto& messages) {
                    add_pseudo_gradient(device_, task, messages, band);
                  });
  }

  void differentiate_pairs(const Signals& some, const Part<T>& part, int column) const {
    const Upstream<T> band = some.arriving.band(column, bands_.width());
    const Table<T> gathered = like(band.values, by_message_);
    const Groups groups{part.by_point, gathered.signals};
    const NodeRows<X> sources =
        sources_of(layer_.conv, part, some.first, groups.signals);
    reduce(device_, part.pairs, gathered.lanes(), windows_,
           GatherUpstream<T>{part, band, gathered});
    if (layer_.conv.is_depthwise) {
      const int quads = gathered.quads();
      if (wanted_.kernel) {
        reduce(device_, part.by_point, quads, windows_,
               SumDiagonals<T, X>{{sources, column, quads}, gathered, wanted_.kernel});
      }
      if (!sums_) return;
      return sum_pairs(part, filtered(layer_.conv, part, gathered, column, quads),
                       some.sums.band(column, bands_.width()));
    }
    if (wanted_.kernel) {
      add_weight_gradient<T, X>(device_, layer_.product,
                                {groups, sources, gathered,
                                 matrices(wanted_.kernel).from(0, column), spares_});
    }
    for (int channel = 0; sums_ && channel < channels_; channel += bands_.width()) {
      const Table<T> sums = some.sums.band(channel, bands_.width());
      const Table<T> products = like(sums, by_channel_);
      multiply_rows<T, X>(device_, layer_.product, groups, gathered,
                          matrices(layer_.conv.kernel).from(channel, column), products,
                          Write::kSet);
      sum_pairs(part, products, sums);
    }
  }

  template <typename Products>
  void sum_pairs(const Part<T>& part, const Products& products,
                 const Table<T>& sums) const {
    reduce(device_, part.by_source, sums.lanes(), windows_,
           SumPairs<T, Products>{part.source_pairs, products, sums});
  }

  void differentiate_finish(const Signals& some) const {
    const Table<T>& upstream = some.upstream;
    const Groups nodes = Groups::of_nodes(layer_.conv.targets, upstream.signals);
    if (wanted_.bias) {
      add_bias_gradient(device_, upstream, nodes.max_rows(), rounds_, wanted_.bias);
    }
    const T* root_kernel = layer_.finish.root_kernel;
    if (!root_kernel || !(sums_ || wanted_.root_kernel)) return;
    const NodeRows<X> roots = roots_of(layer_, some.first, nodes.signals);
    if (has_diagonal_root(layer_)) {
      through_diagonal(device_, roots, root_kernel, upstream, some.sums);
      if (!wanted_.root_kernel) return;
      return add_bias_gradient(device_, upstream, nodes.max_rows(), rounds_,
                               wanted_.root_kernel);
    }
    if (wanted_.root_kernel) {
      add_weight_gradient<T, X>(
          device_, layer_.product,
          {nodes, roots, upstream, matrices(wanted_.root_kernel), spares_});
    }
    if (sums_) {
      multiply_rows<T, X>(device_, layer_.product, nodes, upstream,
                          matrices(root_kernel), some.sums, Write::kAdd);
    }
  }

  template <typename Value>
  Value* allocate_targets(int columns) const {
    return bands_.template allocate_nodes<Value>(device_, layer_.conv.targets, columns);
  }

  static Table<T> like(const Table<T>& band, T* values) {
    return Table<T>::over(values, band.signals, band.columns);
  }

  template <typename Value>
  Matrices<Value> matrices(Value* values) const {
    return Matrices<Value>::over(values, channels_, filters_);
  }

  const Layer<T, X>& layer_;
  const Gradients<T, X>& wanted_;
  const Plan<T>& plan_;
  const Device& device_;
  const int channels_, filters_, messages_;
  const Bands<T> bands_;
  // Scratch memory, which is null where nothing needs it.
  T *upstream_ = nullptr, *arriving_ = nullptr, *sums_ = nullptr;  // Tables of nodes.
  T *by_message_ = nullptr, *by_channel_ = nullptr;                // Tables of pairs.
  T *dots_ = nullptr, *spares_ = nullptr, *rounds_ = nullptr;
  int32_t* winners_ = nullptr;
  void* windows_ = nullptr;
};

template <typename T, typename X>
void backward(const Layer<T, X>& layer, const Gradients<T, X>& gradients,
              const Device& device) {
  const Convolution<T, X>& conv = layer.conv;
  const Plan<T> plan(conv.geometry(), conv.edges, conv.pseudo, layer.plan, device);
  const int64_t matrix = int64_t(conv.in_channels) * conv.out_channels;
  Clearing<T>{
      {gradients.pseudo, gradients.kernel, gradients.root_kernel, gradients.bias,
       gradients.pointwise_kernel},
      {conv.pseudo_size(), conv.kernel_size(),
       has_diagonal_root(layer) ? conv.in_channels : matrix, conv.out_channels, matrix}}
      .run(device);
  if (conv.output_size() == 0) {
    fill_bytes(device, gradients.nodes, conv.nodes_size(), 0);
  } else {
    BackwardPass<T, X>(layer, gradients, plan, device).run();
  }
}

}  // namespace keras_gdl::gpu

#endif  // KERAS_GDL_CUDA_BACKWARD_H_
