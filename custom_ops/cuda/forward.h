// The forward pass of plan.h. The parts' aggregates meet in a table of the targets,
// which then takes the root term, and leaves through the bias and the activation.

#ifndef KERAS_GDL_CUDA_FORWARD_H_
#define KERAS_GDL_CUDA_FORWARD_H_

#include "custom_ops/cuda/bands.h"
#include "custom_ops/cuda/matrices.h"
#include "custom_ops/cuda/reductions.h"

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

// Fills `products` with the pairs' products, from the filter `first` on.
template <typename T, typename X>
void multiply_pairs(const Device& device, const Layer<T, X>& layer, const Part<T>& part,
                    int first_signal, int first, const Table<T>& products) {
  const Convolution<T, X>& conv = layer.conv;
  const auto kernel =
      Matrices<const T>::over(conv.kernel, conv.in_channels, conv.out_channels);
  multiply_rows<T, X>(device, layer.product, {part.by_point, products.signals},
                      sources_of(conv, part, first_signal, products.signals),
                      kernel.from(0, first), products, Write::kSet);
}

template <typename T, typename X>
void write_output(const Device& device, const Layer<T, X>& layer, int first_signal,
                  const Table<T>& sums, const Table<int32_t>& winners,
                  const Output<X>& output) {
  const int targets = layer.conv.targets;
  const int64_t first = int64_t(first_signal) * targets * sums.columns;
  const T* bias = layer.finish.bias;
  const Activation activation = layer.finish.activation;
  for_each_value(device, sums, targets, [=] __device__(int64_t at, int64_t row, int c) {
    if (at < 0) return;
    T value = sums.at(row, c) + (bias ? bias[c] : T(0));
    if (value < 0 && activation != Activation::kLinear) {
      value = activation == Activation::kRelu ? T(0) : std::expm1(value);
    }
    output.values[first + at] = X(value);
    if (output.winners) output.winners[first + at] = winners.at(row, c);
  });
}

template <typename T, typename X>
void forward(const Layer<T, X>& layer, const Output<X>& output, const Device& device) {
  const Convolution<T, X>& conv = layer.conv;
  const Plan<T> plan(conv.geometry(), conv.edges, conv.pseudo, layer.plan, device);
  if (conv.output_size() == 0) return;
  const int targets = conv.targets, filters = conv.out_channels;
  const Bands<T> bands(conv, plan, filters, device.limits);
  T* const for_sums = bands.template allocate_nodes<T>(device, targets, filters);
  int32_t* const for_winners =
      conv.aggregation == Aggregation::kMax
          ? bands.template allocate_nodes<int32_t>(device, targets, filters)
          : nullptr;
  T* const for_products = bands.allocate_pairs(device, filters);
  void* const windows = bands.allocate_windows(device);

  for (int64_t signal = 0; signal < conv.signals; signal += bands.signals()) {
    const int signals = int(std::min<int64_t>(bands.signals(), conv.signals - signal));
    const auto sums = Table<T>::over(for_sums, signals, filters);
    const auto winners = Table<int32_t>::over(for_winners, signals, filters);
    fill_bytes(device, sums.values, sums.size(targets), 0);
    fill_bytes(device, winners.values, winners.size(targets), 0xff);
    for (int index = 0; conv.in_channels && index < plan.parts(); ++index) {
      const Part<T> part = plan.part(index);
      for (int first = 0; first < filters; first += bands.width()) {
        const Table<T> band = sums.band(first, bands.width());
        const Messages<T> messages{part,
                                   Table<T>::over(for_products, signals, band.columns)};
        multiply_pairs(device, layer, part, int(signal), first, messages.products);
        if (for_winners) {
          reduce(device, part.by_target, band.lanes(), windows,
                 CompareMessages<T>{messages, band, winners.band(first, band.columns)});
        } else {
          reduce(device, part.by_target, band.lanes(), windows,
                 SumMessages<T>{messages, band});
        }
      }
    }
    if (const T* root_kernel = layer.finish.root_kernel) {
      const NodeRows<X> roots = roots_of(layer, int(signal), signals);
      multiply_rows<T, X>(device, layer.product, Groups::of_nodes(targets, signals),
                          roots,
                          Matrices<const T>::over(root_kernel, roots.columns, filters),
                          sums, Write::kAdd);
    }
    write_output(device, layer, int(signal), sums, winners, output);
  }
}

}  // namespace keras_gdl::gpu

#endif  // KERAS_GDL_CUDA_FORWARD_H_
