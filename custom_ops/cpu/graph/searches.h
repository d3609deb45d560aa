// The operations that search among points. The rules of operations.h hold for them too.

#ifndef KERAS_GDL_CPU_GRAPH_SEARCHES_H_
#define KERAS_GDL_CPU_GRAPH_SEARCHES_H_

#include "custom_ops/cpu/graph/call.h"

namespace keras_gdl::graph {

// positions, graph_ids?, targets?, target_ids?; k, squared_radius, radius_bits -> edges
// `radius_bits` are those of a double. Unless they are 0, its `Ball` takes the place of
// the plain comparison with `squared_radius`, which files of 0.2.0 ask for.
Kernel nearest_edges(const Attributes&);

// positions, graph_ids?, targets?, target_ids?; k -> sources
Kernel nearest_sources(const Attributes&);

// positions, graph_ids?; numerator, denominator -> clusters
Kernel farthest_point_clusters(const Attributes&);

}  // namespace keras_gdl::graph

#endif  // KERAS_GDL_CPU_GRAPH_SEARCHES_H_
