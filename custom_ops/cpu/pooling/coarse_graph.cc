// The graph between clusters, on one thread.

#include "custom_ops/cpu/inputs.h"
#include "custom_ops/cpu/operation.h"
#include "custom_ops/cpu/pooling/links.h"

namespace keras_gdl::graph {
namespace {

template <typename T>
void merge_edges(Call& call, const std::optional<Array>& given_weights) {
  const Groups clusters = read_clusters(call, std::nullopt);
  const Span<Edge> edges = read_edges(call, clusters.numbers.size);
  const T* weights =
      given_weights ? read_edge_weights<T>(*given_weights, edges.size) : nullptr;
  const auto links = merge_links<T>(edges.size, clusters.count, [&](int64_t edge) {
    return Link<T>{int32_t(clusters.numbers[edges[edge].source]),
                   int32_t(clusters.numbers[edges[edge].target]),
                   weights ? weights[edge] : T(1)};
  });
  const int64_t count = links.size();
  int64_t* ends = call.output<int64_t>(0, {count, 2});
  for (const Link<T>& link : links) {
    *ends++ = link.source;
    *ends++ = link.target;
  }
  T* sums = call.output<T>(1, {given_weights ? count : 0});
  if (!given_weights) return;
  for (const Link<T>& link : links) *sums++ = link.weight;
}

// An empty cluster counts as one of graph 0.
Sizes graphs_of_clusters(const Groups& clusters, const Groups& graphs) {
  Sizes coarse(clusters.count);
  const int64_t nodes = clusters.numbers.size;
  for (int64_t node = 0; node < nodes; ++node) coarse[clusters[node]] = graphs[node];
  bool is_sound = std::is_sorted(coarse.begin(), coarse.end());
  for (int64_t node = 0; node < nodes; ++node) {
    is_sound &= coarse[clusters[node]] == graphs[node];
  }
  require(is_sound,
          "`clusters` must be numbered graph by graph. Give the clustering layer the "
          "batch's `graph_ids`.");
  return coarse;
}

Kernel coarse_edges(const Attributes&) {
  return [](Call& call) {
    const std::optional<Array> weights = call.find("edge_weights");
    with_float_type(weights ? weights->type : Type::kFloat32, "edge_weights",
                    [&](auto weight) { merge_edges<decltype(weight)>(call, weights); });
  };
}

Kernel coarse_graph_ids(const Attributes&) {
  return [](Call& call) {
    const Groups clusters = read_clusters(call, std::nullopt);
    const Sizes ids =
        graphs_of_clusters(clusters, read_graph_ids(call, clusters.numbers.size));
    std::copy(ids.begin(), ids.end(), call.output<int64_t>(0, {clusters.count}));
  };
}

Kernel coarse_graph_sizes(const Attributes&) {
  return [](Call& call) {
    const Groups clusters = read_clusters(call, std::nullopt);
    Sizes storage;
    const Groups graphs = read_graph_sizes(call, clusters.numbers.size, storage);
    const Sizes ids = graphs_of_clusters(clusters, graphs);
    int64_t* sizes = call.output<int64_t>(0, {graphs.count});
    std::fill_n(sizes, graphs.count, 0);
    for (const int64_t graph : ids) ++sizes[graph];
  };
}

// Without `edge_weights`, `coarse_weights` is empty.
const Declaration kCoarseEdges({
    "CoarseEdges",
    {{"clusters", kInt64, "N"},
     {"edges", kInt64, "E2"},
     {"edge_weights", kFloat, "E", kOptional}},
    {{"coarse_edges", kInt64, "F2"}, {"coarse_weights", kFloat, "W"}},
    {},
    coarse_edges,
});

const Declaration kCoarseGraphIds({
    "CoarseGraphIds",
    {{"clusters", kInt64, "N"}, {"graph_ids", kInt64, "N"}},
    {{"coarse_ids", kInt64, "K"}},
    {},
    coarse_graph_ids,
});

const Declaration kCoarseGraphSizes({
    "CoarseGraphSizes",
    {{"clusters", kInt64, "N"}, {"graph_sizes", kInt64, "G"}},
    {{"coarse_sizes", kInt64, "G"}},
    {},
    coarse_graph_sizes,
});

}  // namespace
}  // namespace keras_gdl::graph
