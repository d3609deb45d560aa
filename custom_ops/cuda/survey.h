// The first pass over the edges, a thread for each. No other kernel sees an edge before
// the host knows that all are in range.

#ifndef KERAS_GDL_CUDA_SURVEY_H_
#define KERAS_GDL_CUDA_SURVEY_H_

#include "custom_ops/cuda/launch.h"

namespace keras_gdl::gpu {

struct Survey {
  Side side;
  bool sorted;                // By the ends on `side`.
  const int32_t* in_degrees;  // Null unless the aggregation is the mean.

  // The factor that aggregation gives to each message into `target`.
  template <typename T>
  __device__ T scale(int64_t target) const {
    return in_degrees ? T(1) / T(in_degrees[target]) : T(1);
  }
};

struct SurveyEdges {
  struct Shared {};
  // Each starts at zero. The first bad edge is counted from the end.
  enum Finding { kEdgesFromFirstBad, kUnsorted, kFindings };

  Shape shape;
  const int64_t* edges;
  Side side;
  int32_t* findings;
  int32_t* in_degrees;

  __device__ void operator()(int64_t job, Shared&) const {
    const int64_t edge = job * kThreads + this_thread();
    int target = -1;
    if (edge < shape.num_edges) {
      const int64_t* ends = edges + 2 * edge;
      if (uint64_t(ends[kSource]) < uint64_t(shape.sources) &&
          uint64_t(ends[kTarget]) < uint64_t(shape.targets)) {
        target = int(ends[kTarget]);
      } else {
        atomicMax(findings + kEdgesFromFirstBad, int(shape.num_edges - edge));
      }
      if (edge > 0 && ends[side - 2] > ends[side]) findings[kUnsorted] = 1;
    }
    if (!in_degrees) return;
    // One lane counts for all with the same target, or a hub's edges would queue.
    const unsigned peers = __match_any_sync(kAllLanes, target);
    if (target >= 0 && count_before(peers, this_lane()) == 0) {
      atomicAdd(in_degrees + target, __popc(peers));
    }
  }
};

// Waits for the stream.
template <typename Value, int kCount>
void read_back(const Device& device, const Value* from, Value (&to)[kCount]) {
  check(
      cudaMemcpyAsync(to, from, sizeof(to), cudaMemcpyDeviceToHost, stream_of(device)));
  check(cudaStreamSynchronize(stream_of(device)));
}

// Throws for an edge out of range.
inline Survey survey_edges(const Device& device, const Shape& shape,
                           const int64_t* edges, Side side) {
  if (shape.num_edges == 0) return {side, true, nullptr};
  const bool is_mean = shape.aggregation == Aggregation::kMean;
  const int64_t counters = SurveyEdges::kFindings + (is_mean ? shape.targets : 0);
  int32_t* findings = allocate<int32_t>(device, counters);
  int32_t* in_degrees = is_mean ? findings + SurveyEdges::kFindings : nullptr;
  fill_bytes(device, findings, counters, 0);
  launch(device, divide_up(shape.num_edges, kThreads),
         SurveyEdges{shape, edges, side, findings, in_degrees});

  int32_t found[SurveyEdges::kFindings];
  read_back(device, findings, found);
  if (found[SurveyEdges::kEdgesFromFirstBad] > 0) {
    const int64_t edge = shape.num_edges - found[SurveyEdges::kEdgesFromFirstBad];
    int64_t ends[2];
    read_back(device, edges + 2 * edge, ends);
    check_edge(shape.geometry(), edge, ends);
  }
  return {side, !found[SurveyEdges::kUnsorted], in_degrees};
}

}  // namespace keras_gdl::gpu

#endif  // KERAS_GDL_CUDA_SURVEY_H_
