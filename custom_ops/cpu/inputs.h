// The checked parts of a batch. The rules and words are those of
// keras_gdl/ops/tensors.py.

#ifndef KERAS_GDL_CPU_INPUTS_H_
#define KERAS_GDL_CPU_INPUTS_H_

#include "custom_ops/cpu/call.h"

namespace keras_gdl::graph {

// So that nodes, edges and graphs are numbered in 32 bits.
constexpr int64_t kMaxCount = (int64_t(1) << 31) - 1;
// How far a number that sizes an array may exceed the data that comes with it.
constexpr int64_t kMaxUnused = 1 << 20;

template <typename T>
struct Span {
  const T* data = nullptr;
  int64_t size = 0;

  const T& operator[](int64_t index) const { return data[index]; }
  const T* begin() const { return data; }
  const T* end() const { return data + size; }
};

struct Edge {
  int64_t source, target;
};

// Numbers in [0, count). Without `numbers.data`, all rows are in group 0.
struct Groups {
  Span<int64_t> numbers;
  int64_t count;

  int64_t operator[](int64_t row) const { return numbers.data ? numbers[row] : 0; }
};

int64_t checked_count(int64_t count, const char* what);

// Of features `[num_nodes, channels]` or `[signals, num_nodes, channels]`.
int64_t count_nodes(const Array& features);

// A scalar input that counts nodes.
int64_t read_num_nodes(const Call& call, const char* name);

// A vector with one row for each `per`.
void require_rows(const Array& array, int64_t rows, const char* per);

// A vector of integers in [0, limit).
Groups read_indices(const Array& array, int64_t limit);

Span<Edge> read_edges(const Call& call, int64_t num_nodes);
Groups read_graph_ids(const Call& call, int64_t num_nodes);
Groups read_clusters(const Call& call, std::optional<int64_t> num_nodes);

Span<int64_t> checked_graph_sizes(const Call& call, int64_t num_nodes);
// Returns the graph of each node, which `storage` holds.
Groups read_graph_sizes(const Call& call, int64_t num_nodes, Sizes& storage);

template <typename T>
const T* read_edge_weights(const Array& weights, int64_t num_edges);

}  // namespace keras_gdl::graph

#endif  // KERAS_GDL_CPU_INPUTS_H_
