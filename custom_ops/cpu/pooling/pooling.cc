// Pooling of `[signals, nodes, channels]`. Threads own ranges of groups, and take each
// group's nodes in ascending order.

#include "custom_ops/convolution.h"
#include "custom_ops/cpu/inputs.h"
#include "custom_ops/cpu/lanes.h"
#include "custom_ops/cpu/long_sums.h"
#include "custom_ops/cpu/operation.h"
#include "custom_ops/cpu/ranges.h"

namespace keras_gdl::graph {
namespace {

template <typename T>
void add_up(const T* x, Members::Rows nodes, int64_t channels, T divisor, T* result) {
  for_blocks<T, 4>(channels, [&](auto block, int64_t first) {
    using Vector = typename decltype(block)::Vector;
    Vector sums[block.kVectors] = {};
    for (const int32_t node : nodes) {
      for (int v = 0; v < block.kVectors; ++v) {
        sums[v] += load<Vector>(x + node * channels + first + v * block.kLanes);
      }
    }
    for (int v = 0; v < block.kVectors; ++v) {
      store(result + first + v * block.kLanes, sums[v] / divisor);
    }
  });
}

template <typename T>
void add_up(const T* x, Members::Rows nodes, int64_t channels, bool mean, T* result,
            cpu::LongSums& totals) {
  const T divisor = mean ? T(std::max<int64_t>(nodes.size, 1)) : 1;
  if (nodes.size <= cpu::kShortSum) return add_up(x, nodes, channels, divisor, result);
  totals.in_runs(
      nodes.size, cpu::kShortSum, result, channels, [&](int64_t first, int64_t last) {
        add_up(x, {nodes.data + first, last - first}, channels, T(1), result);
      });
  for (int64_t channel = 0; channel < channels; ++channel) result[channel] /= divisor;
}

// NaN wins, and a tie goes to the first node.
template <typename T>
void take_largest(const T* x, Members::Rows nodes, int64_t channels, T* result,
                  int64_t* winners, int64_t offset) {
  if (!nodes.size) {
    std::fill_n(result, channels, T(0));
    if (winners) std::fill_n(winners, channels, -1);
    return;
  }
  for_blocks<T, 4>(channels, [&](auto block, int64_t first) {
    using Vector = typename decltype(block)::Vector;
    using Rows = Lanes<Bits<T>, block.kLanes>;
    Vector best[block.kVectors];
    Rows rows[block.kVectors];
    for (int v = 0; v < block.kVectors; ++v) {
      best[v] = load<Vector>(x + nodes[0] * channels + first + v * block.kLanes);
      rows[v] = Rows{} + nodes[0];
    }
    for (const int32_t node : Members::Rows{nodes.data + 1, nodes.size - 1}) {
      for (int v = 0; v < block.kVectors; ++v) {
        const auto values =
            load<Vector>(x + node * channels + first + v * block.kLanes);
        const Rows stays = (values <= best[v]) | (best[v] != best[v]);
        best[v] = Vector((Rows(best[v]) & stays) | (Rows(values) & ~stays));
        rows[v] = (rows[v] & stays) | (node & ~stays);
      }
    }
    for (int v = 0; v < block.kVectors; ++v, first += block.kLanes) {
      store(result + first, best[v]);
      for (int lane = 0; winners && lane < block.kLanes; ++lane) {
        winners[first + lane] = offset + rows[v][lane] * channels + first + lane;
      }
    }
  });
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
    cpu::LongSums totals;
    for (int64_t row = begin; row < end; ++row) {
      T* result = pooled + row * channels;
      if (is_max) {
        take_largest(x + offset, members[group], channels, result,
                     winners ? winners + row * channels : nullptr, offset);
      } else {
        add_up(x + offset, members[group], channels, aggregation == Aggregation::kMean,
               result, totals);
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

Kernel pool_clusters(const Attributes& attributes) {
  return pooling(attributes, [](const Call& call, int64_t nodes, Sizes&) {
    return read_clusters(call, nodes);
  });
}

Kernel pool_graphs(const Attributes& attributes) {
  return pooling(attributes, read_graph_sizes);
}

Kernel max_pooling_gradient(const Attributes&) {
  return [](Call& call) {
    const Array x = call.input("x"), winners = call.input("winners");
    const Array upstream = call.input("upstream");
    upstream.require_shape("of `winners`", winners.shape);
    const int64_t size = x.size(), count = winners.size();
    const int64_t* places = winners.values<int64_t>();
    with_float_type(upstream.type, "upstream", [&](auto zero) {
      using T = decltype(zero);
      const T* values = upstream.values<T>();
      T* gradient = call.output<T>(0, x.shape);
      std::fill_n(gradient, size, zero);
      for (int64_t index = 0; index < count; ++index) {
        if (places[index] < 0) continue;
        require(places[index] < size, "`winners` must be places in `x`.");
        gradient[places[index]] += values[index];
      }
    });
  };
}

// For max, `winners` holds each value's place in the flattened `x`, or -1. For the
// other aggregations it is empty.
const Declaration kClusterPooling({
    "ClusterPooling",
    {{"x", kFloat, "*NC"}, {"clusters", kInt64, "N"}},
    {{"pooled", kFloat, "*KC"}, {"winners", kInt64, "...", kForGradient}},
    {{"aggregation", Attribute::kText}},
    pool_clusters,
});

const Declaration kGraphPooling({
    "GraphPooling",
    {{"x", kFloat, "*NC"}, {"graph_sizes", kInt64, "G"}},
    {{"pooled", kFloat, "*GC"}, {"winners", kInt64, "...", kForGradient}},
    {{"aggregation", Attribute::kText}},
    pool_graphs,
});

const Declaration kMaxPoolingGrad({
    "MaxPoolingGrad",
    {{"x", kFloat, "*"}, {"winners", kInt64, "..."}, {"upstream", kFloat, "..."}},
    {{"gradient", kFloat, "*"}},
    {},
    max_pooling_gradient,
    kNever,
});

}  // namespace
}  // namespace keras_gdl::graph
