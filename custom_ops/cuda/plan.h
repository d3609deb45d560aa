// The plan on a GPU: the distinct *pairs* of a source and a control point, and how the
// edges' terms use them. Each pair costs one product in each of three steps:
//
//   forward   product[pair] = nodes[source] @ kernel[point]
//             output[target] = aggregate of its edges' sums of weight * product[pair]
//   backward  gathered[pair] = sum of its terms' weight * upstream[target]
//             kernel'[point] = sum of its pairs' nodes[source]^T @ gathered[pair]
//             nodes'[source] = sum of its pairs' gathered[pair] @ kernel[point]^T
//
// For a depthwise kernel, each @ is a product of channel by channel.
//
// The edges are ordered by source and cut into *parts*, which the passes take in turn.
// Every array's place and size follow from the shapes, so no pass asks the device.

#ifndef KERAS_GDL_CUDA_PLAN_H_
#define KERAS_GDL_CUDA_PLAN_H_

#include "custom_ops/cuda/segments.h"

namespace keras_gdl::gpu {

// The weight includes the mean's divisor.
template <typename T>
struct alignas(2 * sizeof(T)) Link {
  int32_t index;
  T weight;
};

template <typename T>
struct Part {
  int num_edges;
  int support;

  // The edges, by target.
  int32_t* edges;  // Their rows in the caller's arrays.
  int32_t* targets;
  Link<T>* to_pairs;  // [num_edges, support]
  Segments by_target;

  // The terms, by control point and then by source. A pair's key is its source.
  Link<T>* to_targets;
  int32_t* term_edges;  // Under max aggregation alone.
  Segments pairs;
  int32_t* points;    // By pair.
  Segments by_point;  // Of the pairs.

  // The pairs again, by source.
  int32_t* source_pairs;
  Segments by_source;
};

// Where the arrays of one geometry's plan are.
template <typename T>
class PlanLayout {
 public:
  PlanLayout(const Geometry& geometry, const Limits& limits);

  const Geometry& geometry() const { return geometry_; }
  int parts() const { return int(divide_up(geometry_.num_edges, part_edges_)); }
  int first_edge(int part) const { return part * part_edges_; }
  bool holds_parts() const { return holds_parts_; }

  int64_t bytes() const;
  int64_t part_bytes(int part) const;

  int32_t* order(void* plan) const { return static_cast<int32_t*>(plan); }
  // The targets', or null unless the aggregation is the mean.
  int32_t* degrees(void* plan) const;
  void* memory_of(void* plan, int part) const;
  // With null `memory`, only the sizes mean anything.
  Part<T> part(int part, void* memory, int64_t* bytes = nullptr) const;

 private:
  int64_t order_bytes() const;
  int64_t head_bytes() const;
  int64_t all_parts_bytes() const;

  Geometry geometry_;
  int part_edges_;
  bool holds_parts_;
};

// A plan as a pass reads it.
template <typename T>
class Plan {
 public:
  // Plans anew unless `given` fits.
  Plan(const Geometry& geometry, const int64_t* edges, const T* pseudo,
       const PlanBytes& given, const Device& device);

  int parts() const { return layout_.parts(); }
  // No part has more terms, or pairs.
  int max_terms() const { return layout_.part(0, nullptr).pairs.max_items; }
  int max_pairs() const { return layout_.part(0, nullptr).pairs.max_count; }
  const int32_t* degrees() const { return layout_.degrees(memory_); }

  // It may replace the part before it.
  Part<T> part(int index) const;

 private:
  PlanLayout<T> layout_;
  void* memory_;
  std::function<Part<T>(int)> expand_;
};

}  // namespace keras_gdl::gpu

#endif  // KERAS_GDL_CUDA_PLAN_H_
