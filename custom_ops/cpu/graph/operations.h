// The operations around the convolution, for any framework.
//
// Each reads its attributes and returns a kernel, which checks its inputs and gives the
// same bits for any number of threads. The function of the same name in keras_gdl/ops
// defines its result. An input with `?` may be left out.

#ifndef KERAS_GDL_CPU_GRAPH_OPERATIONS_H_
#define KERAS_GDL_CPU_GRAPH_OPERATIONS_H_

#include "custom_ops/cpu/graph/call.h"

namespace keras_gdl::graph {

// positions, edges, graph_ids?; kind, scale, divisor, flip -> pseudo
Kernel edge_coordinates(const Attributes&);

// num_nodes, edges, edge_weights?, graph_ids?; levels -> clusters
Kernel graclus_clusters(const Attributes&);

// positions, size, origin?, graph_ids?; follows_rounding -> clusters
Kernel voxel_clusters(const Attributes&);

// x, clusters; aggregation -> pooled, winners?
// For max, `winners` holds each value's place in the flattened x, or -1. Else nothing.
Kernel pool_clusters(const Attributes&);

// x, graph_sizes; aggregation -> pooled, winners?
Kernel pool_graphs(const Attributes&);

// x, winners, upstream -> max pooling's gradient for x
Kernel reward_winners(const Attributes&);

// clusters, edges, edge_weights? -> edges, edge_weights (empty without that input)
Kernel coarse_edges(const Attributes&);

// clusters, graph_ids -> graph_ids
Kernel coarse_graph_ids(const Attributes&);

// clusters, graph_sizes -> graph_sizes
Kernel coarse_graph_sizes(const Attributes&);

// x, sources, targets, weights -> sums
Kernel propagate(const Attributes&);

// left, right, graph_sizes, mass? -> blocks
Kernel project_blocks(const Attributes&);

// left, blocks, graph_sizes, mass? -> rows
Kernel expand_blocks(const Attributes&);

}  // namespace keras_gdl::graph

#endif  // KERAS_GDL_CPU_GRAPH_OPERATIONS_H_
