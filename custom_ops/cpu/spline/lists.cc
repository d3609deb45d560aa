#include "custom_ops/cpu/spline/lists.h"

#include <atomic>
#include <numeric>

#include "custom_ops/cpu/jobs.h"

namespace keras_gdl::cpu {

bool list_in_place(const Geometry& geometry, const int64_t* edges, int32_t* starts,
                   const Threads& threads) {
  constexpr int64_t kEdgesInJob = 1 << 15;
  const int64_t count = geometry.num_edges;
  const uint64_t sources = geometry.sources, targets = geometry.targets;
  std::atomic<bool> is_ordered{true};
  // Jobs write the same starts only where the edges turn out to be in no order.
  const auto start = [=](uint64_t& next, uint64_t target, int64_t edge) {
    for (; next <= target; ++next) {
      __atomic_store_n(starts + next, int32_t(edge), __ATOMIC_RELAXED);
    }
  };
  const auto list = [=](int64_t first, int64_t last) {
    uint64_t next = first ? uint64_t(edges[2 * first - 1]) + 1 : 0;
    for (int64_t edge = first; edge < last; ++edge) {
      const uint64_t target = edges[2 * edge + kTarget];
      if (uint64_t(edges[2 * edge + kSource]) >= sources) return false;
      if (target + 1 == next && next) continue;
      if (target < next || target >= targets) return false;
      start(next, target, edge);
    }
    if (last == count) start(next, targets, count);
    return true;
  };
  run_jobs(threads, std::max<int64_t>(1, divide_up(count, kEdgesInJob)), [&] {
    return [&](int64_t job) {
      const int64_t first = job * kEdgesInJob;
      if (is_ordered && !list(first, std::min(count, first + kEdgesInJob))) {
        is_ordered = false;
      }
    };
  });
  return is_ordered;
}

namespace {

template <typename T, int kDimensions>
struct Record {
  EdgeRecord ends;
  T coordinates[kDimensions];
};

template <typename T, int kDimensions>
void list_bucket(PlanView<T> plan, int bucket, Buffer<Record<T, kDimensions>>& copies) {
  static_assert(sizeof *copies.data() == record_bytes<T>(kDimensions));
  int32_t* starts = const_cast<int32_t*>(plan.starts());
  const Range tiles = plan.tiles(bucket);
  const Range owners = plan.owners(bucket);
  const Range edges{plan.place(tiles.first).first_record,
                    plan.place(tiles.last).first_record};
  const Lists<T> lists = plan.lists(edges);
  auto* records = copies.reserve(edges.size() + 1);
  std::memcpy(records, lists.coordinates, edges.size() * sizeof *records);
  // As in tile_reader.cc, the sort ranks in one loop and places in another.
  int32_t counts[kMaxBucketOwners] = {};
  int32_t* __restrict places = const_cast<int32_t*>(lists.indices);
  for (int at = 0; at < edges.size(); ++at) {
    places[at] = counts[records[at].ends.owner - owners.first]++;
  }
  std::exclusive_scan(counts, counts + owners.size(), counts, 0);
  for (int at = 0; at < edges.size(); ++at) {
    int32_t& owner = records[at].ends.owner;
    owner = places[at] + counts[owner - owners.first];
  }
  for (int at = 0; at < edges.size(); ++at) places[records[at].ends.owner] = at;
  T* coordinates = const_cast<T*>(lists.coordinates);
  int32_t* neighbours = const_cast<int32_t*>(lists.neighbours);
  for (int at = 0; at < edges.size(); ++at, coordinates += kDimensions) {
    const auto& record = records[places[at]];
    std::memcpy(coordinates, record.coordinates, sizeof record.coordinates);
    neighbours[at] = record.ends.neighbour;
    places[at] = record.ends.index;
  }
  for (int owner = 0; owner < owners.size(); ++owner) {
    starts[owners.first + owner] = edges.first + counts[owner];
  }

  if (bucket + 1 == plan.buckets()) starts[owners.last] = edges.last;
}

}  // namespace

template <typename T>
void list_records(void* bytes, const Threads& threads) {
  const PlanView<T> plan(bytes);
  with_dimensions(plan.geometry().spline, [&](auto dimensions) {
    using Copies = Buffer<Record<T, decltype(dimensions)::value>>;
    run_jobs(threads, plan.buckets(), [&] {
      return [&, copies = Copies()](int bucket) mutable {
        list_bucket(plan, bucket, copies);
      };
    });
  });
}

template void list_records<float>(void*, const Threads&);
template void list_records<double>(void*, const Threads&);

}  // namespace keras_gdl::cpu
