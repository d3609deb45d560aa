// The backward pass of plan.h. Every gradient starts at zero, and the signals, parts
// and bands add their shares in turn.

#ifndef KERAS_GDL_CUDA_BACKWARD_H_
#define KERAS_GDL_CUDA_BACKWARD_H_

#include "custom_ops/cuda/bias_gradient.h"
#include "custom_ops/cuda/forward.h"
#include "custom_ops/cuda/pseudo_gradient.h"
#include "custom_ops/cuda/weight_gradient.h"

namespace keras_gdl::gpu {

// Takes the caller's gradient back through the activation, into tables.
template <typename T, typename X>
void read_upstream(const Device& device, const Layer<T, X>& layer,
                   const Gradients<T, X>& gradients, int first_signal,
                   const Upstream<T>& to) {
  const int targets = layer.conv.targets;
  const int64_t first = int64_t(first_signal) * targets * to.values.columns;
  const Activation activation = layer.finish.activation;
  for_each_value(
      device, to.values, targets, [=] __device__(int64_t at, int64_t row, int column) {
        T value = at < 0 ? T(0) : T(gradients.upstream[first + at]);
        if (at >= 0 && activation != Activation::kLinear) {
          const T output = T(gradients.output[first + at]);
          if (activation == Activation::kRelu && !(output > 0)) value = 0;
          if (activation == Activation::kElu && output < 0) value *= output + 1;
        }
        to.values.at(row, column) = value;
        if (!to.winners.values) return;
        to.winners.at(row, column) = at < 0 ? -1 : gradients.winners[first + at];
      });
}

template <typename T, typename X>
void write_table(const Device& device, const Table<T>& table, int owners, X* to) {
  for_each_value(device, table, owners, [=] __device__(int64_t at, int64_t row, int c) {
    if (at >= 0) to[at] = X(table.at(row, c));
  });
}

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
        bands_(layer.conv, plan, std::max(wanted.nodes ? channels_ : 0, filters_),
               device.limits) {
    const Shape& shape = layer.conv;
    const int64_t signals = bands_.signals();
    upstream_ = bands_.template allocate_nodes<T>(device, shape.targets, filters_);
    if (shape.aggregation == Aggregation::kMax) {
      winners_ =
          bands_.template allocate_nodes<int32_t>(device, shape.targets, filters_);
    }
    by_filter_ = bands_.allocate_pairs(device, filters_);
    windows_ = bands_.allocate_windows(device);
    if (wanted.nodes) {
      sums_ = bands_.template allocate_nodes<T>(device, shape.sources, channels_);
      by_channel_ = bands_.allocate_pairs(device, channels_);
    }
    if (wanted.pseudo) dots_ = allocate<T>(device, plan.max_terms());
    if (wanted.kernel || wanted.root_kernel) {
      const int64_t rows = signals * std::max(plan.max_pairs(), shape.targets);
      spares_ = allocate_spares<T>(device, rows, channels_, filters_);
    }
    if (wanted.bias) {
      rounds_ = allocate_rounds<T>(device, signals * shape.targets, filters_);
    }
  }

  void run() const {
    const Shape& shape = layer_.conv;
    for (int64_t first = 0; first < shape.signals; first += bands_.signals()) {
      const int signals =
          int(std::min<int64_t>(bands_.signals(), shape.signals - first));
      const Signals some{int(first),
                         {Table<T>::over(upstream_, signals, filters_),
                          Table<int32_t>::over(winners_, signals, filters_)},
                         Table<T>::over(sums_, signals, channels_)};
      read_upstream(device_, layer_, wanted_, some.first, some.upstream);
      fill_bytes(device_, sums_, some.sums.size(shape.sources), 0);
      for (int index = 0; channels_ && index < plan_.parts(); ++index) {
        const Part<T> part = plan_.part(index);
        for (int filter = 0; filter < filters_; filter += bands_.width()) {
          if (wanted_.pseudo) differentiate_pseudo(some, part, filter);
          if (wanted_.nodes || wanted_.kernel) differentiate_pairs(some, part, filter);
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
    Upstream<T> upstream;
    Table<T> sums;  // The gradient for the nodes.
  };

  void differentiate_pseudo(const Signals& some, const Part<T>& part,
                            int filter) const {
    const Upstream<T> band = some.upstream.band(filter, bands_.width());
    const auto products = like(band.values, by_filter_);
    multiply_pairs(device_, layer_, part, some.first, filter, products);
    add_pseudo_gradient<T>(device_,
                           {layer_.conv.spline, layer_.conv.pseudo, plan_.degrees(),
                            dots_, wanted_.pseudo},
                           {part, products}, band);
  }

  void differentiate_pairs(const Signals& some, const Part<T>& part, int filter) const {
    const Upstream<T> band = some.upstream.band(filter, bands_.width());
    const Table<T> gathered = like(band.values, by_filter_);
    const Groups groups{part.by_point, gathered.signals};
    reduce(device_, part.pairs, gathered.lanes(), windows_,
           GatherUpstream<T>{part, band, gathered});
    if (wanted_.kernel) {
      add_weight_gradient<T, X>(
          device_, layer_.product,
          {groups, sources_of(layer_.conv, part, some.first, groups.signals), gathered,
           matrices(wanted_.kernel).from(0, filter), spares_});
    }
    for (int channel = 0; sums_ && channel < channels_; channel += bands_.width()) {
      const Table<T> sums = some.sums.band(channel, bands_.width());
      const Table<T> products = like(sums, by_channel_);
      multiply_rows<T, X>(device_, layer_.product, groups, gathered,
                          matrices(layer_.conv.kernel).from(channel, filter), products,
                          Write::kSet);
      reduce(device_, part.by_source, sums.lanes(), windows_,
             SumPairs<T>{part.source_pairs, products, sums});
    }
  }

  void differentiate_finish(const Signals& some) const {
    const Table<T>& upstream = some.upstream.values;
    const Groups nodes = Groups::of_nodes(layer_.conv.targets, upstream.signals);
    if (wanted_.bias) {
      add_bias_gradient(device_, upstream, nodes.max_rows(), rounds_, wanted_.bias);
    }
    if (!layer_.finish.root_kernel) return;
    if (wanted_.root_kernel) {
      add_weight_gradient<T, X>(device_, layer_.product,
                                {nodes, roots_of(layer_, some.first, nodes.signals),
                                 upstream, matrices(wanted_.root_kernel), spares_});
    }
    if (sums_) {
      multiply_rows<T, X>(device_, layer_.product, nodes, upstream,
                          matrices(layer_.finish.root_kernel), some.sums, Write::kAdd);
    }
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
  const int channels_, filters_;
  const Bands<T> bands_;
  // Scratch memory, which is null where nothing needs it.
  T *upstream_ = nullptr, *sums_ = nullptr;         // Tables of nodes.
  T *by_filter_ = nullptr, *by_channel_ = nullptr;  // Tables of pairs.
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
  fill_bytes(device, gradients.pseudo, conv.pseudo_size(), 0);
  fill_bytes(device, gradients.kernel, conv.kernel_size(), 0);
  fill_bytes(device, gradients.root_kernel, matrix, 0);
  fill_bytes(device, gradients.bias, conv.out_channels, 0);
  if (conv.output_size() == 0) {
    fill_bytes(device, gradients.nodes, conv.nodes_size(), 0);
  } else {
    BackwardPass<T, X>(layer, gradients, plan, device).run();
  }
}

}  // namespace keras_gdl::gpu

#endif  // KERAS_GDL_CUDA_BACKWARD_H_
