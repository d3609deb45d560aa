// The forward pass of plan.h. The parts' aggregates meet in a table of the targets,
// which then takes the pointwise product and the root term, and leaves through the bias
// and the activation.

#ifndef KERAS_GDL_CUDA_FORWARD_H_
#define KERAS_GDL_CUDA_FORWARD_H_

#include "custom_ops/cuda/bands.h"
#include "custom_ops/cuda/diagonals.h"

namespace keras_gdl::gpu {

// The nodes of some signals, as a part's pairs see them.
template <typename T, typename X>
NodeRows<X> sources_of(const Convolution<T, X>& conv, const Part<T>& part,
                       int first_signal, int signals) {
  return {conv.nodes + int64_t(first_signal) * conv.sources * conv.in_channels, signals,
          conv.sources, conv.in_channels, part.pairs.keys};
}

template <typename T, typename X>
NodeRows<X> roots_of(const Layer<T, X>& layer, int first_signal, int signals) {
  const int targets = layer.conv.targets, channels = layer.finish.root_channels;
  return {layer.finish.roots + int64_t(first_signal) * targets * channels, signals,
          targets, channels};
}

// A separable layer's aggregates of some signals.
template <typename X>
NodeRows<X> aggregates_of(const Shape& shape, const X* all, int first_signal,
                          int signals) {
  return {all + int64_t(first_signal) * shape.targets * shape.in_channels, signals,
          shape.targets, shape.in_channels};
}

template <typename T, typename X>
bool has_diagonal_root(const Layer<T, X>& layer) {
  const Finish<T, X>& finish = layer.finish;
  return layer.conv.is_depthwise && !finish.pointwise_kernel && finish.root_kernel;
}

template <typename T, typename X, typename Factors>
Filtered<T, Factors> filtered(const Convolution<T, X>& conv, const Part<T>& part,
                              const Factors& factors, int first, int quads) {
  return {factors, part.points, conv.kernel, conv.in_channels, first, quads};
}

// Calls visit(Messages) for the band of channels from `first` on. `products` has the
// band's shape, and is scratch for a full kernel.
template <typename T, typename X, typename Visit>
void with_messages(const Device& device, const Layer<T, X>& layer, const Part<T>& part,
                   int first_signal, int first, const Table<T>& products,
                   const Visit& visit) {
  const Convolution<T, X>& conv = layer.conv;
  const NodeRows<X> sources = sources_of(conv, part, first_signal, products.signals);
  if (conv.is_depthwise) {
    const SourceQuads<T, X> quads{sources, first, products.quads()};
    const auto lazy = filtered(conv, part, quads, first, products.quads());
    return visit(Messages<T, Filtered<T, SourceQuads<T, X>>>{part, lazy});
  }
  const auto kernel =
      Matrices<const T>::over(conv.kernel, conv.in_channels, conv.out_channels);
  multiply_rows<T, X>(device, layer.product, {part.by_point, products.signals}, sources,
                      kernel.from(0, first), products, Write::kSet);
  visit(Messages<T, Table<T>>{part, products});
}

template <typename T, typename Products>
void aggregate(const Device& device, const Messages<T, Products>& messages,
               const Table<T>& sums, const Table<int32_t>& winners, void* windows) {
  const Segments& targets = messages.part.by_target;
  if (winners.values) {
    reduce(device, targets, sums.lanes(), windows,
           CompareMessages<T, Products>{messages, sums, winners});
  } else {
    reduce(device, targets, sums.lanes(), windows,
           SumMessages<T, Products>{messages, sums});
  }
}

template <typename T, typename X>
void write_output(const Device& device, const Layer<T, X>& layer, int first_signal,
                  const Table<T>& sums, X* output) {
  const int targets = layer.conv.targets;
  const int64_t first = int64_t(first_signal) * targets * sums.columns;
  const T* bias = layer.finish.bias;
  const T* diagonal = has_diagonal_root(layer) ? layer.finish.root_kernel : nullptr;
  const X* roots = layer.finish.roots;
  const Activation activation = layer.finish.activation;
  for_each_value(device, sums, targets, [=] __device__(int64_t at, int64_t row, int c) {
    if (at < 0) return;
    T value = sums.at(row, c) + (bias ? bias[c] : T(0));
    if (diagonal) value += T(roots[first + at]) * diagonal[c];
    if (value < 0 && activation != Activation::kLinear) {
      value = activation == Activation::kRelu ? T(0) : std::expm1(value);
    }
    output[first + at] = X(value);
  });
}

template <typename T, typename X>
void forward(const Layer<T, X>& layer, const Output<X>& output, const Device& device) {
  const Convolution<T, X>& conv = layer.conv;
  const Plan<T> plan(conv.geometry(), conv.edges, conv.pseudo, layer.plan, device);
  if (conv.output_size() == 0) return;
  const int targets = conv.targets, filters = conv.out_channels;
  const int channels = conv.message_channels();
  const T* const pointwise = layer.finish.pointwise_kernel;
  const Bands<T> bands(conv, plan, std::max(channels, filters), device.limits);
  // A pointwise product replaces the aggregates in this table.
  T* const for_sums =
      bands.template allocate_nodes<T>(device, targets, std::max(channels, filters));
  int32_t* const for_winners =
      conv.aggregation == Aggregation::kMax
          ? bands.template allocate_nodes<int32_t>(device, targets, channels)
          : nullptr;
  X* const aggregated = !pointwise || output.aggregated
                            ? output.aggregated
                            : allocate<X>(device, conv.aggregated_size());
  T* const for_products = bands.allocate_pairs(device, conv.is_depthwise ? 0 : filters);
  void* const windows = bands.allocate_windows(device);

  for (int64_t signal = 0; signal < conv.signals; signal += bands.signals()) {
    const int signals = int(std::min<int64_t>(bands.signals(), conv.signals - signal));
    const auto sums = Table<T>::over(for_sums, signals, channels);
    const auto winners = Table<int32_t>::over(for_winners, signals, channels);
    fill_bytes(device, sums.values, sums.size(targets), 0);
    fill_bytes(device, winners.values, winners.size(targets), 0xff);
    for (int index = 0; conv.in_channels && index < plan.parts(); ++index) {
      const Part<T> part = plan.part(index);
      for (int first = 0; first < channels; first += bands.width()) {
        const Table<T> band = sums.band(first, bands.width());
        with_messages(device, layer, part, int(signal), first,
                      Table<T>::over(for_products, signals, band.columns),
                      [&](const auto& messages) {
                        aggregate(device, messages, band,
                                  winners.band(first, band.columns), windows);
                      });
      }
    }
    const int64_t start = signal * targets * channels;
    if (output.winners) write_table(device, winners, targets, output.winners + start);

    const auto results = Table<T>::over(for_sums, signals, filters);
    const auto multiply = [&](const NodeRows<X>& rows, const T* weights, Write write) {
      multiply_rows<T, X>(device, layer.product, Groups::of_nodes(targets, signals),
                          rows, Matrices<const T>::over(weights, rows.columns, filters),
                          results, write);
    };
    if (pointwise) {
      write_table(device, sums, targets, aggregated + start);
      multiply(aggregates_of<X>(conv, aggregated, int(signal), signals), pointwise,
               Write::kSet);
    }
    if (layer.finish.root_kernel && !has_diagonal_root(layer)) {
      multiply(roots_of(layer, int(signal), signals), layer.finish.root_kernel,
               Write::kAdd);
    }
    write_output(device, layer, int(signal), results, output.values);
  }
}

}  // namespace keras_gdl::gpu

#endif  // KERAS_GDL_CUDA_FORWARD_H_
