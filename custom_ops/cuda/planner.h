// Fills the arrays of plan.h, with a thread for each edge, term or pair.

#ifndef KERAS_GDL_CUDA_PLANNER_H_
#define KERAS_GDL_CUDA_PLANNER_H_

#include "custom_ops/cuda/plan.h"
#include "custom_ops/cuda/sorter.h"
#include "custom_ops/cuda/terms.h"

namespace keras_gdl::gpu {

// No other kernel may see an edge before this has returned.
inline void check_edges(const Device& device, const Geometry& geometry,
                        const int64_t* edges) {
  int32_t* from_first_bad = allocate<int32_t>(device, 1);  // Counts edges to the end.
  fill_bytes(device, from_first_bad, 1, 0);
  for_each(device, geometry.num_edges, [=] __device__(int64_t edge) {
    if (uint64_t(edges[2 * edge + kSource]) >= uint64_t(geometry.sources) ||
        uint64_t(edges[2 * edge + kTarget]) >= uint64_t(geometry.targets)) {
      atomicMax(from_first_bad, int(geometry.num_edges - edge));
    }
  });
  int32_t found;
  read_back(device, from_first_bad, &found, sizeof(found));
  if (found == 0) return;
  const int64_t edge = geometry.num_edges - found;
  int64_t ends[2];
  read_back(device, edges + 2 * edge, ends, sizeof(ends));
  check_edge(geometry, edge, ends);
}

// Fills `order` with the edges by source, and `degrees` unless that is null.
inline void order_edges(const Device& device, const Geometry& geometry,
                        const int64_t* edges, int32_t* order, int32_t* degrees) {
  Sorter sorter(device, geometry.num_edges);
  const Keyed list = sorter.input();
  fill_bytes(device, degrees, geometry.targets, 0);
  for_each(device, geometry.num_edges, [=] __device__(int64_t edge) {
    list.keys[edge] = uint32_t(edges[2 * edge + kSource]);
    list.values[edge] = int32_t(edge);
    if (degrees) atomicAdd(degrees + edges[2 * edge + kTarget], 1);
  });
  const Keyed sorted = sorter.sort(geometry.num_edges, geometry.sources);
  for_each(device, geometry.num_edges,
           [=] __device__(int64_t place) { order[place] = sorted.values[place]; });
}

// Expands the parts of a plan that has its order and degrees. Here `i` counts a part's
// edges by source, and a `term` is i * support + its number within the edge.
//
// The steps are public, because nvcc takes no device lambda in a private function.
template <typename T>
class Planner {
 public:
  Planner(const Device& device, const PlanLayout<T>& layout, void* plan,
          const int64_t* edges, const T* pseudo)
      : device_(device),
        layout_(layout),
        plan_(plan),
        edges_(edges),
        pseudo_(pseudo),
        largest_(layout.part(0, nullptr)),
        sorter_(device, largest_.pairs.max_items),
        sources_(allocate<int32_t>(device, largest_.num_edges)),
        places_(allocate<int32_t>(device, largest_.num_edges)),
        numbers_(allocate<int32_t>(device, largest_.pairs.max_items)),
        ranks_(allocate<int32_t>(device, largest_.pairs.max_items)) {}

  Part<T> expand(int index, void* memory) {
    const Part<T> part = layout_.part(index, memory);
    const int32_t* order = layout_.order(plan_) + layout_.first_edge(index);
    group_by_target(part, order);
    const Keyed terms = sort_terms(part, order);
    find_pairs(part, terms);
    group_pairs(part, terms);
    return part;
  }

  void group_by_target(const Part<T>& part, const int32_t* order) {
    const int64_t* edges = edges_;
    int32_t *sources = sources_, *places = places_;
    const Keyed list = sorter_.input();
    for_each(device_, part.num_edges, [=] __device__(int64_t i) {
      const int64_t* ends = edges + 2 * int64_t(order[i]);
      sources[i] = int32_t(ends[kSource]);
      list.keys[i] = uint32_t(ends[kTarget]);
      list.values[i] = int32_t(i);
    });
    const Keyed sorted = sorter_.sort(part.num_edges, layout_.geometry().targets);
    for_each(device_, part.num_edges, [=] __device__(int64_t place) {
      const int i = sorted.values[place];
      places[i] = int32_t(place);
      part.edges[place] = order[i];
      part.targets[place] = int32_t(sorted.keys[place]);
    });
    sorter_.cut(part.by_target, nullptr, numbers_, Lookup{part.targets});
  }

  // The sort is stable, so the terms of a control point stay in their sources' order.
  Keyed sort_terms(const Part<T>& part, const int32_t* order) {
    const Spline spline = layout_.geometry().spline;
    const T* pseudo = pseudo_;
    const int32_t *places = places_, *degrees = layout_.degrees(plan_);
    const Keyed list = sorter_.input();
    for_each(device_, part.pairs.max_items, [=] __device__(int64_t term) {
      const int i = int(term) / part.support, number = int(term) % part.support;
      const int place = places[i];
      const Term<T> found =
          evaluate_term(spline, pseudo + int64_t(order[i]) * spline.dimensions, number);
      part.to_pairs[place * part.support + number].weight =
          degrees ? found.weight / T(degrees[part.targets[place]]) : found.weight;
      list.keys[term] = uint32_t(found.point);
      list.values[term] = int32_t(term);
    });
    return sorter_.sort(part.pairs.max_items, spline.control_points());
  }

  // Marks each pair's first term in `ranks_`.
  void find_pairs(const Part<T>& part, const Keyed& terms) {
    const int32_t *places = places_, *numbers = numbers_;
    int32_t* ranks = ranks_;
    sorter_.cut(part.pairs, nullptr, numbers_, PairOf{terms, sources_, part.support});
    for_each(device_, part.pairs.max_items, [=] __device__(int64_t item) {
      const int term = terms.values[item], pair = numbers[item] - 1;
      const int place = places[term / part.support];
      Link<T>& link = part.to_pairs[place * part.support + term % part.support];
      link.index = pair;
      part.to_targets[item] = {part.targets[place], link.weight};
      if (part.term_edges) part.term_edges[item] = part.edges[place];
      ranks[term] = part.pairs.starts[pair] == item;
    });
  }

  // The unsorted terms come by source, so counting the marks orders the pairs that way.
  void group_pairs(const Part<T>& part, const Keyed& terms) {
    const int32_t* ranks = ranks_;
    const Segments pairs = part.pairs;
    sorter_.accumulate(ranks_, pairs.max_items);
    for_each(device_, pairs.max_count, [=] __device__(int64_t pair) {
      if (pair >= *pairs.count) return;
      const int first = pairs.starts[pair];
      part.source_pairs[ranks[terms.values[first]] - 1] = int32_t(pair);
      part.points[pair] = int32_t(terms.keys[first]);
    });
    sorter_.cut(part.by_point, pairs.count, numbers_, Lookup{part.points});
    sorter_.cut(part.by_source, pairs.count, numbers_,
                Lookup{pairs.keys, part.source_pairs});
  }

  struct Lookup {
    const int32_t* keys;
    const int32_t* through = nullptr;

    __device__ int32_t operator()(int64_t item) const {
      return keys[through ? through[item] : item];
    }
  };

  struct PairOf {
    Keyed terms;
    const int32_t* sources;
    int support;

    __device__ int64_t operator()(int64_t item) const {
      return int64_t(terms.keys[item]) << 32 | sources[terms.values[item] / support];
    }
  };

 private:
  const Device& device_;
  const PlanLayout<T> layout_;
  void* const plan_;
  const int64_t* const edges_;
  const T* const pseudo_;
  const Part<T> largest_;
  Sorter sorter_;
  int32_t *const sources_, *const places_;  // By `i`. A place counts by target.
  int32_t *const numbers_, *const ranks_;
};

}  // namespace keras_gdl::gpu

#endif  // KERAS_GDL_CUDA_PLANNER_H_
