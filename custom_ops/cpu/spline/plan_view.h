// Finds the parts of a plan in its buffer. custom_ops/plan.h explains the terms.

#ifndef KERAS_GDL_CPU_SPLINE_PLAN_VIEW_H_
#define KERAS_GDL_CPU_SPLINE_PLAN_VIEW_H_

#include <algorithm>
#include <cstdint>
#include <cstring>

#include "custom_ops/cpu/spline/microkernels.h"
#include "custom_ops/cpu/spline/used_points.h"
#include "custom_ops/cpu/spline_conv.h"
#include "custom_ops/plan.h"

namespace keras_gdl::cpu {

// Of an EdgeRecord with its coordinates.
template <typename T>
constexpr int record_bytes(int dimensions) {
  return int(round_up(sizeof(EdgeRecord), sizeof(T)) + dimensions * sizeof(T));
}

struct PlanHeader {
  uint64_t stamp;  // Tells this process's plans from other bytes.
  Geometry geometry;
  Side side;
  int value_bytes;
  int bucket_shift;
  int buckets;
  int num_tiles;
  int tile_edges;  // The most that a tile holds.
  int record_bytes;
  int used_points;
  bool has_lists;    // In place of tiles.
  bool is_in_place;  // Whether the lists are the given edges themselves.
  // Where the arrays start, and the buffer ends.
  int64_t points, ranks, starts, degrees, bucket_tiles, tiles, records, expanded, end;
};

// A bucket's edges, ordered by owner.
template <typename T>
struct Lists {
  const T* coordinates;  // [edges, dimensions]
  const int32_t *neighbours, *indices;
};

struct TilePlace {
  int32_t bucket;
  int32_t first_record;
  TileSizes sizes;
  int64_t expanded;  // Where its arrays start, or 0 if they aren't stored.
};

template <typename T>
class PlanView {
 public:
  explicit PlanView(const void* bytes) : bytes_(static_cast<const char*>(bytes)) {}

  const PlanHeader& header() const { return *at<PlanHeader>(0); }
  const Geometry& geometry() const { return header().geometry; }
  int buckets() const { return header().buckets; }
  int num_tiles() const { return header().num_tiles; }
  bool is_expanded() const { return header().expanded < header().end; }
  bool has_lists() const { return header().has_lists; }

  UsedPoints used() const {
    const int count = header().used_points;
    if (count == geometry().spline.control_points()) return {count};
    return {count, at<int32_t>(header().points), at<int32_t>(header().ranks)};
  }

  Range owners(int bucket) const {
    const int first = bucket << header().bucket_shift;
    const int count = geometry().count(header().side);
    return {first, std::min(count, first + (1 << header().bucket_shift))};
  }

  // The edges of all buckets before this one, which may be one past the last.
  int edges_before(int bucket) const {
    if (!has_lists()) return place(first_tile(bucket)).first_record;
    return bucket < buckets() ? starts()[owners(bucket).first] : geometry().num_edges;
  }

  // Where each owner's list starts among all edges, and the last one ends.
  const int32_t* starts() const { return at<int32_t>(header().starts); }

  // Those of the bucket that has these edges.
  Lists<T> lists(Range edges) const {
    const T* coordinates =
        at<T>(header().records + int64_t(edges.first) * header().record_bytes);
    const auto* neighbours = reinterpret_cast<const int32_t*>(
        coordinates + int64_t(edges.size()) * geometry().spline.dimensions);
    return {coordinates, neighbours, neighbours + edges.size()};
  }

  int first_tile(int bucket) const {
    return at<int32_t>(header().bucket_tiles)[bucket];
  }
  Range tiles(int bucket) const { return {first_tile(bucket), first_tile(bucket + 1)}; }

  // One past the last tile lies a place with the number of edges as its first record.
  const TilePlace& place(int tile) const { return at<TilePlace>(header().tiles)[tile]; }

  const char* records(int tile) const {
    return bytes_ + header().records +
           int64_t(place(tile).first_record) * header().record_bytes;
  }

  // Of each target. Null unless the aggregation is the mean, and unset in place.
  const int32_t* degrees() const {
    const bool is_mean = geometry().aggregation == Aggregation::kMean;
    return is_mean ? at<int32_t>(header().degrees) : nullptr;
  }

  Tile<T> stored(int index) const {
    Tile<T> tile{place(index).sizes, {}, {}, {}, {}, {}, {}, {}};
    const char* next = bytes_ + place(index).expanded;
    tile.for_each_array([&](auto& array, int size) {
      array = reinterpret_cast<std::remove_reference_t<decltype(array)>>(next);
      next += size * sizeof *array;
    });
    return tile;
  }

 private:
  template <typename Value>
  const Value* at(int64_t offset) const {
    return reinterpret_cast<const Value*>(bytes_ + offset);
  }

  const char* bytes_;
};

// The given plan if it serves this pass. Else a new one, which `storage` then holds.
template <typename T>
PlanView<T> find_plan(const Convolution<T>& conv, Pass pass, PlanBytes given,
                      Buffer<char>& storage, const Threads& threads);

}  // namespace keras_gdl::cpu

#endif  // KERAS_GDL_CPU_SPLINE_PLAN_VIEW_H_
