// Makes a plan: checks the edges, sorts them into buckets, and makes lists or tiles.
//
// The sort is a stable counting sort, in which a job takes one chunk of the edges.

#include <atomic>
#include <random>
#include <utility>
#include <vector>

#include "custom_ops/cpu/jobs.h"
#include "custom_ops/cpu/spline/lists.h"
#include "custom_ops/cpu/spline/routes.h"
#include "custom_ops/cpu/spline/tile_reader.h"

namespace keras_gdl::cpu {
namespace {

uint64_t process_stamp() {
  static const uint64_t stamp = [] {
    std::random_device random;
    return uint64_t(random()) << 32 | random();
  }();
  return stamp;
}

// The more owners a bucket has, the more rows share each reading of a control point's
// weights. Its entries should fit into the second-level cache, though.
int choose_bucket_shift(const Geometry& geometry, Side side, int tile_edges) {
  const double degree = double(geometry.num_edges) / std::max(1, geometry.count(side));
  const double entries = degree * geometry.spline.support();
  if (entries * kMaxBucketOwners <= 12'000) return 9;
  int shift = 8;
  while (shift > 0 && degree * (1 << shift) > 0.6 * tile_edges) --shift;
  return shift;
}

template <typename T>
PlanHeader lay_out(const PlanRequest<T>& request) {
  const Geometry& geometry = request.geometry;
  const int64_t edges = geometry.num_edges, support = geometry.spline.support();
  PlanHeader header{};
  header.geometry = geometry;
  header.side = owners_in(request.pass, geometry.aggregation, request.widths);
  header.value_bytes = sizeof(T);
  header.tile_edges = int(std::min<int64_t>(kMaxTileEdges, kMaxTileEntries / support));
  header.bucket_shift = choose_bucket_shift(geometry, header.side, header.tile_edges);
  header.buckets =
      int(divide_up(geometry.count(header.side), 1 << header.bucket_shift));
  header.record_bytes = record_bytes<T>(geometry.spline.dimensions);
  const int points = header.used_points = geometry.spline.control_points();
  const auto has_lists = [&](int used) {
    return takes_lists<T>(geometry, request.widths, used);
  };

  const int64_t tiles =
      std::min<int64_t>(header.buckets, edges) + edges / header.tile_edges;
  // An estimate, with a third for padding and rows. Tiles past it stay unexpanded.
  const int64_t expanded =
      edges * (8 + support * int64_t(sizeof(T) + 2) * 4 / 3) + tiles * support * 256;
  const auto take = [&](int64_t bytes) {
    const int64_t start = header.end;
    header.end += round_up(bytes, 64);
    return start;
  };
  take(sizeof header);
  const int searched = points > kMostPointsUnsearched ? points : 0;
  header.points = take(searched * sizeof(int32_t));
  header.ranks = take(searched * sizeof(int32_t));
  header.starts =
      take(has_lists(0) * (geometry.count(header.side) + 1) * sizeof(int32_t));
  const bool is_mean = geometry.aggregation == Aggregation::kMean;
  header.degrees = take(is_mean ? geometry.targets * sizeof(int32_t) : 0);
  header.bucket_tiles = take((header.buckets + 1) * sizeof(int32_t));
  header.tiles = take((tiles + 1) * sizeof(TilePlace));
  header.records = take(edges * header.record_bytes);
  header.expanded =
      take(expanded <= request.budget && !has_lists(points) ? expanded : 0);
  return header;
}

template <typename T>
class Planner {
 public:
  Planner(const PlanRequest<T>& request, void* plan, const Threads& threads)
      : request_(request),
        threads_(threads),
        bytes_(static_cast<char*>(plan)),
        header_(*new (plan) PlanHeader(lay_out(request))),
        chunks_(count_chunks()),
        cursors_(chunks_ * cursors_stride()) {}

  void run() {
    const Geometry& geometry = header_.geometry;
    prefer_huge_pages(bytes_, header_.end);
    if (header_.used_points > kMostPointsUnsearched) {
      header_.used_points =
          find_used_points(geometry, request_.pseudo, at<int32_t>(header_.points),
                           at<int32_t>(header_.ranks), threads_);
    }
    header_.has_lists = takes_lists<T>(geometry, request_.widths, header_.used_points);
    header_.is_in_place =
        header_.has_lists && header_.side == kTarget &&
        list_in_place(geometry, request_.edges, at<int32_t>(header_.starts), threads_);
    if (!header_.is_in_place) sort_into_buckets();
    if (header_.has_lists && !header_.is_in_place) list_records<T>(bytes_, threads_);
    if (!header_.has_lists && header_.expanded < header_.end) expand();
    header_.stamp = process_stamp();
  }

 private:
  void sort_into_buckets() {
    const bool is_mean = header_.geometry.aggregation == Aggregation::kMean;
    if (is_mean) fill(threads_, at<int32_t>(header_.degrees), targets(), 0);
    std::vector<int> faults(chunks_);
    run_jobs(threads_, chunks_,
             [&] { return [&](int64_t chunk) { faults[chunk] = count(int(chunk)); }; });
    for (const int edge : faults) {
      if (edge >= 0) check_edge(header_.geometry, edge, ends(edge));
    }
    header_.num_tiles = cut_tiles();
    run_jobs(threads_, chunks_,
             [&] { return [&](int64_t chunk) { write_records(int(chunk)); }; });
  }

  // Each chunk has a counter for every bucket, and one thread adds those up.
  int count_chunks() const {
    const int edges_in_chunk =
        std::max(1 << 12, 16 * std::min(header_.buckets, 1 << 26));
    return std::clamp(header_.geometry.num_edges / edges_in_chunk, 1,
                      4 * threads_.count);
  }

  Range edges_of(int chunk) const {
    const int64_t edges = header_.geometry.num_edges;
    return {int(edges * chunk / chunks_), int(edges * (chunk + 1) / chunks_)};
  }

  // Counts the edges of each bucket and, for the mean, of each target. Returns the
  // first edge out of range, or -1.
  int count(int chunk) {
    int32_t* counts = cursors_of(chunk);
    std::fill_n(counts, header_.buckets, 0);
    const uint64_t sources = header_.geometry.sources, targets = this->targets();
    const int side = header_.side, shift = header_.bucket_shift;
    const bool is_mean = header_.geometry.aggregation == Aggregation::kMean;
    int32_t* degrees = at<int32_t>(header_.degrees);
    const Range edges = edges_of(chunk);
    // A target's edges usually lie together, which saves most atomic additions.
    for (int edge = edges.first; edge < edges.last;) {
      const int first = edge;
      const int64_t target = ends(edge)[kTarget];
      if (uint64_t(target) >= targets) return edge;
      do {
        if (uint64_t(ends(edge)[kSource]) >= sources) return edge;
        ++counts[ends(edge)[side] >> shift];
      } while (++edge < edges.last && ends(edge)[kTarget] == target);
      if (is_mean) __atomic_fetch_add(degrees + target, edge - first, __ATOMIC_RELAXED);
    }
    return -1;
  }

  // Turns the counts into each chunk's first record in each bucket.
  int cut_tiles() {
    int32_t* bucket_tiles = at<int32_t>(header_.bucket_tiles);
    TilePlace* places = at<TilePlace>(header_.tiles);
    int tiles = 0, records = 0;
    for (int bucket = 0; bucket < header_.buckets; ++bucket) {
      const int first = records;
      for (int chunk = 0; chunk < chunks_; ++chunk) {
        records += std::exchange(cursors_of(chunk)[bucket], records);
      }
      bucket_tiles[bucket] = tiles;
      const int64_t edges = records - first;
      const int64_t pieces = divide_up(edges, header_.tile_edges);
      for (int64_t piece = 0; piece < pieces; ++piece) {
        const int start = int(edges * piece / pieces);
        const int size = int(edges * (piece + 1) / pieces) - start;
        places[tiles++] = {bucket, first + start, {size, 0, 0, 0}, 0};
      }
    }
    bucket_tiles[header_.buckets] = tiles;
    places[tiles] = {header_.buckets, records, {}, 0};
    return tiles;
  }

  void write_records(int chunk) {
    with_dimensions(header_.geometry.spline, [&](auto dimensions) {
      constexpr int64_t kBytes = record_bytes<T>(dimensions());
      int32_t* cursors = cursors_of(chunk);
      char* records = at<char>(header_.records);
      const int side = header_.side, shift = header_.bucket_shift;
      const Range edges = edges_of(chunk);
      const int64_t* pair = ends(edges.first);
      const T* pseudo = request_.pseudo + int64_t(edges.first) * dimensions;
      for (int edge = edges.first; edge < edges.last; ++edge) {
        const int32_t owner = int32_t(pair[side]);
        char* to = records + kBytes * cursors[owner >> shift]++;
        __builtin_prefetch(to + 192, 1);  // Too many buckets for the processor's own.
        // In place: a copy would load two fields at once, and wait for their stores.
        new (to) EdgeRecord{owner, int32_t(pair[1 - side]), edge};
        std::memcpy(to + record_bytes<T>(0), pseudo, dimensions * sizeof(T));
        pair += 2;
        pseudo += dimensions;
      }
    });
  }

  // The tiles lie in the order in which they were finished, which no result depends on.
  void expand() {
    std::atomic<int64_t> end{header_.expanded};
    run_jobs(threads_, header_.num_tiles, [&] {
      return [&, reader = TileReader<T>(PlanView<T>(bytes_))](int64_t index) mutable {
        if (end >= header_.end) return;
        Tile<T> tile = reader.read(int(index));
        int64_t bytes = 0;
        tile.for_each_array([&](auto* array, int n) { bytes += n * sizeof *array; });
        const int64_t start = end.fetch_add(round_up(bytes, 64));
        if (start + bytes > header_.end) return;
        char* to = bytes_ + start;
        tile.for_each_array([&](auto* array, int n) {
          std::memcpy(to, array, n * sizeof *array);
          to += n * sizeof *array;
        });
        TilePlace& place = at<TilePlace>(header_.tiles)[index];
        place.sizes = tile;
        place.expanded = start;
      };
    });
  }

  template <typename Value>
  Value* at(int64_t offset) const {
    return reinterpret_cast<Value*>(bytes_ + offset);
  }
  const int64_t* ends(int64_t edge) const { return request_.edges + 2 * edge; }
  int targets() const { return header_.geometry.targets; }
  // Threads count at the same time, so their lines lie out of the prefetcher's reach.
  int64_t cursors_stride() const {
    return padded<int32_t>(header_.buckets) + 4 * kLine<int32_t>;
  }
  int32_t* cursors_of(int64_t chunk) const {
    return cursors_.data() + chunk * cursors_stride();
  }

  const PlanRequest<T>& request_;
  const Threads& threads_;
  char* bytes_;
  PlanHeader& header_;
  int chunks_;
  Buffer<int32_t> cursors_;  // [chunks, buckets]
};

bool is_same(const Geometry& a, const Geometry& b) {
  const Spline &first = a.spline, &second = b.spline;
  const int axes = first.dimensions;
  return a.aggregation == b.aggregation && a.sources == b.sources &&
         a.targets == b.targets && a.num_edges == b.num_edges &&
         first.degree == second.degree && axes == second.dimensions &&
         std::equal(first.size, first.size + axes, second.size) &&
         std::equal(first.closed, first.closed + axes, second.closed);
}

}  // namespace

template <typename T>
bool serves(PlanBytes plan, const PlanRequest<T>& request) {
  const Geometry& geometry = request.geometry;
  if (plan.size < int64_t(sizeof(PlanHeader))) return false;
  if (reinterpret_cast<uintptr_t>(plan.data) % alignof(PlanHeader)) return false;
  const PlanHeader& header = PlanView<T>(plan.data).header();
  return header.stamp == process_stamp() && header.end <= plan.size &&
         header.value_bytes == sizeof(T) && is_same(geometry, header.geometry) &&
         header.side == owners_in(request.pass, geometry.aggregation, request.widths) &&
         header.has_lists ==
             takes_lists<T>(geometry, request.widths, header.used_points);
}

template <typename T>
int64_t plan_bytes(const PlanRequest<T>& request) {
  return lay_out(request).end;
}

template <typename T>
void make_plan(const PlanRequest<T>& request, void* plan, const Threads& threads) {
  Planner<T>(request, plan, threads).run();
}

template <typename T>
PlanView<T> find_plan(const Convolution<T>& conv, Pass pass, PlanBytes given,
                      Buffer<char>& storage, const Threads& threads) {
  // For one use, a tile is best expanded just before it.
  const PlanRequest<T> request{conv.geometry(), conv.edges, conv.pseudo, pass, 0,
                               widths_of(conv)};
  if (serves(given, request)) return PlanView<T>(given.data);
  make_plan(request, storage.borrow(plan_bytes(request), threads), threads);
  return PlanView<T>(storage.data());
}

template bool serves(PlanBytes, const PlanRequest<float>&);
template bool serves(PlanBytes, const PlanRequest<double>&);
template int64_t plan_bytes(const PlanRequest<float>&);
template int64_t plan_bytes(const PlanRequest<double>&);
template void make_plan(const PlanRequest<float>&, void*, const Threads&);
template void make_plan(const PlanRequest<double>&, void*, const Threads&);
template PlanView<float> find_plan(const Convolution<float>&, Pass, PlanBytes,
                                   Buffer<char>&, const Threads&);
template PlanView<double> find_plan(const Convolution<double>&, Pass, PlanBytes,
                                    Buffer<char>&, const Threads&);

}  // namespace keras_gdl::cpu
