// Searches for several targets at once, one in each lane of a vector.
//
// Targets that lie close together visit nearly the same cells, so they share one walk
// down the tree, and keep their nearest sources in order without a branch. A squared
// distance and an index fit into one double, so this serves float32 alone.

#ifndef KERAS_GDL_CPU_GEOMETRY_PACKETS_H_
#define KERAS_GDL_CPU_GEOMETRY_PACKETS_H_

#include "custom_ops/cpu/geometry/forest.h"

namespace keras_gdl::graph {

// Each source that some lane accepts costs `k` steps, so longer lists are slower so.
constexpr int kMostInPacket = 65;

struct Packets {
  const Forest<float>& sources;
  int32_t root;
  const Forest<float>& targets;
  int32_t first, last;  // The targets' slots, best within one leaf.
  int k;
  float squared_radius;
  float* scratch;  // With room for 8 points.
  // For each target, `k` sources from the nearest on. Then -1, where there are fewer.
  int32_t* found;
};

// With the vectors that the convolution has chosen.
void search_packets(const Packets& packets);

void search_packets_avx2(const Packets& packets);
void search_packets_avx512(const Packets& packets);

}  // namespace keras_gdl::graph

#endif  // KERAS_GDL_CPU_GEOMETRY_PACKETS_H_
