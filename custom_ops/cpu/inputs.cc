#include "custom_ops/cpu/inputs.h"

#include <algorithm>
#include <limits>

namespace keras_gdl::graph {
namespace {

// The first value outside [0, limit), or the end. The usual case takes no branches.
const int64_t* find_outside(Span<int64_t> values, int64_t limit) {
  uint64_t signs = 0;
  for (const uint64_t value : values) signs |= value | (limit - 1 - value);
  if (!(signs >> 63)) return values.end();
  return std::find_if(values.begin(), values.end(),
                      [&](int64_t value) { return value < 0 || value >= limit; });
}

}  // namespace

int64_t checked_count(int64_t count, const char* what) {
  require(count >= 0 && count <= kMaxCount,
          "The number of {} must be between 0 and {}. Received: {}.", what, kMaxCount,
          count);
  return count;
}

int64_t count_nodes(const Array& features) {
  require(features.rank() == 2 || features.rank() == 3,
          "`{}` must have shape [num_nodes, channels] or [signals, num_nodes, "
          "channels]. Received: shape {}.",
          features.name, features.shape);
  return checked_count(features.shape[features.rank() - 2], "nodes");
}

int64_t read_num_nodes(const Call& call, const char* name) {
  const Array count = call.input(name);
  count.require_shape("[]", {});
  return checked_count(*count.values<int64_t>(), "nodes");
}

void require_rows(const Array& array, int64_t rows, const char* per) {
  array.require_shape("[n]", {-1});
  require(array.shape[0] == rows,
          "`{}` must have one row for each {}. Received: {} rows for {} {}s.",
          array.name, per, array.shape[0], rows, per);
}

Groups read_indices(const Array& array, int64_t limit) {
  array.require_shape("[n]", {-1});
  const Span<int64_t> values{array.values<int64_t>(),
                             checked_count(array.shape[0], "rows")};
  if (const int64_t* bad = find_outside(values, limit); bad != values.end()) {
    require(false, "Row {} of `{}` is {}, outside the valid range [0, {}).",
            int64_t(bad - values.data), array.name, *bad, limit);
  }
  int64_t largest = -1;
  for (const int64_t value : values) largest = std::max(largest, value);
  return {values, largest + 1};
}

Span<Edge> read_edges(const Call& call, int64_t num_nodes) {
  const Array edges = call.input("edges");
  edges.require_shape("[num_edges, 2]", {-1, 2});
  const int64_t count = checked_count(edges.shape[0], "edges");
  const Span<int64_t> ends{edges.values<int64_t>(), 2 * count};
  if (const int64_t* bad = find_outside(ends, num_nodes); bad != ends.end()) {
    const int64_t place = bad - ends.data;
    require(false,
            "Edge {} has {} {}, outside the valid range [0, {}). If `fit` or `predict` "
            "got raw arrays, Keras has sliced the graph: pass a `GraphDataset`.",
            place / 2, place % 2 ? "target" : "source", *bad, num_nodes);
  }
  return {reinterpret_cast<const Edge*>(ends.data), count};
}

Groups read_graph_ids(const Call& call, int64_t num_nodes) {
  const std::optional<Array> ids = call.find("graph_ids");
  if (!ids) return {{nullptr, num_nodes}, 1};
  require_rows(*ids, num_nodes, "node");
  return read_indices(*ids, std::min(num_nodes + kMaxUnused, kMaxCount));
}

Groups read_clusters(const Call& call, std::optional<int64_t> num_nodes) {
  const Array clusters = call.input("clusters");
  clusters.require_shape("[num_nodes]", {-1});
  if (num_nodes) require_rows(clusters, *num_nodes, "node");
  // Numbered without gaps, there are no more clusters than nodes.
  return read_indices(clusters, clusters.shape[0]);
}

Span<int64_t> checked_graph_sizes(const Call& call, int64_t num_nodes) {
  const Span<int64_t> sizes =
      read_indices(call.input("graph_sizes"), kMaxCount + 1).numbers;
  int64_t total = 0;
  for (const int64_t size : sizes) total += size;
  require(
      total == num_nodes,
      "`graph_sizes` must add up to the number of nodes. Received: {} for {} nodes. "
      "After pooling, pass the `graph_sizes` of `CoarseGraph`.",
      total, num_nodes);
  return sizes;
}

Groups read_graph_sizes(const Call& call, int64_t num_nodes, Sizes& storage) {
  const Span<int64_t> sizes = checked_graph_sizes(call, num_nodes);
  storage.reserve(num_nodes);
  for (int64_t graph = 0; graph < sizes.size; ++graph) {
    storage.insert(storage.end(), sizes[graph], graph);
  }
  return {{storage.data(), num_nodes}, sizes.size};
}

template <typename T>
const T* read_edge_weights(const Array& array, int64_t num_edges) {
  require_rows(array, num_edges, "edge");
  const T* weights = array.values<T>();
  for (int64_t edge = 0; edge < num_edges; ++edge) {
    require(weights[edge] >= 0 && weights[edge] < std::numeric_limits<T>::infinity(),
            "`edge_weights` must be finite and not negative. Received: {} at edge {}.",
            double(weights[edge]), edge);
  }
  return weights;
}

template const float* read_edge_weights(const Array&, int64_t);
template const double* read_edge_weights(const Array&, int64_t);

}  // namespace keras_gdl::graph
