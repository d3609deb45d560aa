// Pooling of `[signals, nodes, channels]`. Threads own ranges of groups, and take each
// group's nodes in ascending order.

#include "custom_ops/convolution.h"
#include "custom_ops/cpu/graph/inputs.h"
#include "custom_ops/cpu/graph/operations.h"
#include "custom_ops/cpu/graph/ranges.h"

namespace keras_gdl::graph {
namespace {

template <typename T>
void add_up(const T* x, Members::Rows nodes, int64_t channels, bool mean,
            T* __restrict sums) {
  std::fill_n(sums, channels, T(0));
  for (const int32_t node : nodes) {
    for (int64_t c = 0; c < channels; ++c) sums[c] += x[node * channels + c];
  }
  if (!mean || nodes.size < 2) return;
  for (int64_t c = 0; c < channels; ++c) sums[c] /= T(nodes.size);
}

// NaN wins, and a tie goes to the first node. The masks let the loop be vectorised.
template <typename T>
void take_largest(const T* x, Members::Rows nodes, int64_t channels, T* __restrict best,
                  int64_t* __restrict winners, int64_t offset) {
  if (!nodes.size) {
    std::fill_n(best, channels, T(0));
    if (winners) std::fill_n(winners, channels, -1);
    return;
  }
  constexpr int64_t kBlock = 64;
  for (int64_t first = 0; first < channels; first += kBlock) {
    const int64_t width = std::min(kBlock, channels - first);
    int32_t rows[kBlock];
    std::fill_n(rows, width, nodes[0]);
    std::copy_n(x + nodes[0] * channels + first, width, best + first);
    for (const int32_t node : Members::Rows{nodes.data + 1, nodes.size - 1}) {
      T* __restrict leaders = best + first;
      const T* values = x + node * channels + first;
      for (int64_t c = 0; c < width; ++c) {
        const bool wins = !(values[c] <= leaders[c]) & (leaders[c] == leaders[c]);
        rows[c] += (node - rows[c]) & -int32_t(wins);
        leaders[c] = wins ? values[c] : leaders[c];
      }
    }
    for (int64_t c = 0; winners && c < width; ++c) {
      winners[first + c] = offset + rows[c] * channels + first + c;
    }
  }
}

template <typename T>
void pool(Call& call, const Array& array, const Groups& groups,
          Aggregation aggregation) {
  const int64_t nodes = groups.numbers.size, channels = array.shape.back();
  const int64_t signals = array.rank() == 3 ? array.shape[0] : 1;
  const int64_t unused = std::max<int64_t>(groups.count - nodes, 0);
  require(signals < 2 || unused <= kMaxUnused / signals,
          "`graph_sizes` has too many graphs without nodes: {} for each of {} signals.",
          unused, signals);
  Sizes shape = array.shape;
  shape[array.rank() - 2] = groups.count;
  const bool is_max = aggregation == Aggregation::kMax;
  const T* x = array.values<T>();
  T* pooled = call.output<T>(0, shape);
  int64_t* winners =
      call.outputs() > 1 ? call.output<int64_t>(1, is_max ? shape : Sizes{0}) : nullptr;
  if (!signals || !channels || !groups.count) return;

  const Members members(groups.numbers, groups.count);
  const int64_t rows = signals * groups.count, cost = signals * nodes * channels;
  for_ranges(call.threads(), rows, cost / 2, [&](int64_t begin, int64_t end) {
    int64_t offset = begin / groups.count * nodes * channels,
            group = begin % groups.count;
    for (int64_t row = begin; row < end; ++row) {
      T* result = pooled + row * channels;
      if (is_max) {
        take_largest(x + offset, members[group], channels, result,
                     winners ? winners + row * channels : nullptr, offset);
      } else {
        add_up(x + offset, members[group], channels, aggregation == Aggregation::kMean,
               result);
      }
      if (++group == groups.count) group = 0, offset += nodes * channels;
    }
  });
}

template <typename ReadGroups>
Kernel pooling(const Attributes& attributes, ReadGroups read_groups) {
  const auto aggregation =
      Aggregation(attributes.choice("aggregation", {"sum", "mean", "max"}));
  return [=](Call& call) {
    const Array x = call.input("x");
    Sizes storage;
    const Groups groups = read_groups(call, count_nodes(x), storage);
    with_float_type(x.type, "x", [&](auto value) {
      pool<decltype(value)>(call, x, groups, aggregation);
    });
  };
}

}  // namespace

Kernel pool_clusters(const Attributes& attributes) {
  return pooling(attributes, [](const Call& call, int64_t nodes, Sizes&) {
    return read_clusters(call, nodes);
  });
}

Kernel pool_graphs(const Attributes& attributes) {
  return pooling(attributes, read_graph_sizes);
}

}  // namespace keras_gdl::graph
