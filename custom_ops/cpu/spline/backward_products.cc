// The gradients for the nodes and the weights.
//
// An *item* is one bucket of sources for one signal. The items form a few *groups*,
// whose number depends on the problem alone. Each group adds up its own gradient for
// the weights, item after item, and the groups' sums meet in a fixed tree.
//
// With few threads, a job is a group, and one gather serves both gradients. With more
// threads than groups, each item's nodes are a job, and so are a group's weights for
// some control points. That gathers twice, but every sum keeps its order and its bits.

#include <optional>
#include <utility>
#include <vector>

#include "custom_ops/cpu/spline/collector.h"
#include "custom_ops/cpu/spline/passes.h"
#include "custom_ops/cpu/spline/tile_reader.h"

namespace keras_gdl::cpu {
namespace {

struct Task {
  int group;
  int64_t first_item, last_item;
  Range points;    // By rank. The root kernel counts as the last.
  Range channels;  // Of the nodes.
  bool for_nodes, for_weights;
};

template <typename T>
class Backward {
 public:
  Backward(const BackwardProducts<T>& products, const Threads& threads)
      : given_(products),
        conv_(products.conv),
        threads_(threads),
        used_(given_.plan ? given_.plan->used() : UsedPoints()),
        points_(used_.count),
        buckets_(given_.plan ? given_.plan->buckets()
                             : int(divide_up(conv_.sources, kStreamedRows))),
        items_(int64_t(buckets_) * conv_.signals),
        matrix_size_(int64_t(conv_.in_channels) * given_.columns),
        kernel_(given_.kernel, points_, given_.columns, conv_.in_channels, true),
        root_(given_.root_kernel, 1, given_.columns, conv_.in_channels, true),
        groups_(count_groups()) {
    partial_sums_.borrow((groups_ - 1) * (points_ + 1) * matrix_size_, threads);
    if (given_.plan && given_.plan->has_lists())
      masks_.emplace(conv_.spline, used_, given_.columns);
  }

  void run() {
    if (given_.nodes_gradient &&
        (!given_.plan || reuses_weights(conv_, *given_.plan))) {
      kernel_.pack(threads_, used_);
      root_.pack(threads_);
    }
    if (used_.ranks) fill(threads_, given_.kernel_gradient, conv_.kernel_size(), T(0));
    const std::vector<Task> tasks = schedule();
    run_jobs(threads_, tasks.size(), [&] {
      return
          [&, worker = Worker(*this)](int64_t job) mutable { worker.run(tasks[job]); };
    });
    add_up_groups();
  }

 private:
  class Worker;

  bool wants_weights() const { return given_.kernel_gradient || given_.root_gradient; }

  // A group's own sums cost about as much as 16 rows at each control point.
  int count_groups() const {
    constexpr int kRowsInGroup = 400, kMostGroups = 128;
    constexpr double kMostBytes = 1 << 27;
    const double entries = double(conv_.num_edges) * conv_.spline.support();
    const double rows_at_point =
        conv_.signals *
        (given_.plan
             ? std::min<double>(conv_.sources, entries / 3 / std::max(1, points_))
             : conv_.sources);
    const double bytes = (points_ + 1.0) * matrix_size_ * sizeof(T);
    const double most = std::min({rows_at_point / kRowsInGroup, kMostBytes / bytes,
                                  double(items_), double(kMostGroups)});
    int groups = 1;
    while (wants_weights() && 2 * groups <= most) groups *= 2;
    return groups;
  }

  // The first item of each group and the end, such that they have equal work.
  std::vector<int64_t> cut_items() const {
    const auto work_before = [&](int bucket) {
      const double edges = given_.plan ? given_.plan->edges_before(bucket) : 0;
      return edges + (bucket < buckets_ ? sources_of(bucket).first : conv_.sources);
    };
    std::vector<int64_t> starts{0};
    for (int bucket = 0; bucket < buckets_; ++bucket) {
      const double before = work_before(bucket),
                   work = work_before(bucket + 1) - before;
      while (int(starts.size()) < groups_) {
        const double share =
            (work_before(buckets_) * starts.size() / groups_ - before) / work;
        if (share >= 1) break;
        starts.push_back(int64_t(bucket) * conv_.signals +
                         int64_t(share * conv_.signals + 0.5));
      }
    }
    starts.resize(groups_ + 1, items_);
    return starts;
  }

  std::vector<Task> schedule() const {
    const Range all_points{0, points_ + 1};
    const std::vector<int64_t> starts = cut_items();
    const Bands<T> bands(conv_.in_channels, int(divide_up(threads_.count, groups_)),
                         given_.plan ? 4 : 32);
    const int jobs = groups_ * bands.count();
    const bool is_fused =
        given_.nodes_gradient && wants_weights() && jobs >= threads_.count;
    std::vector<Task> tasks;
    if (wants_weights()) {
      const int parts = jobs >= threads_.count ? 1 : parts_for(threads_, jobs);
      for (const Range points : cut_points(parts)) {
        for (int job = 0; job < jobs; ++job) {
          const int group = job / bands.count();
          tasks.push_back({group, starts[group], starts[group + 1], points,
                           bands[job % bands.count()], is_fused, true});
        }
      }
    }
    if (given_.nodes_gradient && !is_fused) {
      const Bands<T> narrower(conv_.in_channels, parts_for(threads_, items_));
      for (int64_t item = 0; item < items_; ++item) {
        for (int band = 0; band < narrower.count(); ++band) {
          tasks.push_back({0, item, item + 1, all_points, narrower[band], true, false});
        }
      }
    }
    return tasks;
  }

  // About `parts` ranges with equal numbers of rows, judging by a few tiles if there
  // are any.
  std::vector<Range> cut_points(int parts) const {
    constexpr int kSamples = 8;
    if (parts == 1 || !given_.plan) return {{0, points_ + 1}};
    std::vector<std::pair<int, int>> blocks;  // Their ranks and rows.
    TileReader<T> reader(*given_.plan);
    const int64_t tiles = masks_ ? 0 : given_.plan->num_tiles();
    const int samples = given_.plan->is_expanded() ? kSamples : 1;
    int64_t total = masks_ ? points_ : 0;
    for (int rank = 0; rank < total; ++rank) blocks.emplace_back(rank, 1);
    for (int sample = 0; sample < samples && tiles; ++sample) {
      const Tile<T>& tile = reader.read(int(tiles * (2 * sample + 1) / (2 * samples)));
      for (int at = 0; at < tile.blocks; ++at) {
        total += blocks.emplace_back(used_.rank(tile.point(at)), tile.headers[at].rows)
                     .second;
      }
    }
    std::sort(blocks.begin(), blocks.end());
    std::vector<Range> ranges;
    int first = 0;
    int64_t rows = 0;
    for (const auto& [point, count] : blocks) {
      if (rows * parts >= total && point > first) {
        ranges.push_back({std::exchange(first, point), point});
        rows = 0;
      }
      rows += count;
    }
    ranges.push_back({first, points_});
    ranges.push_back({points_, points_ + 1});
    return ranges;
  }

  Range sources_of(int bucket) const {
    if (given_.plan) return given_.plan->owners(bucket);
    return {bucket * kStreamedRows,
            std::min(conv_.sources, (bucket + 1) * kStreamedRows)};
  }

  // Null unless it is wanted. The first group works in the result itself.
  T* sums_of(int64_t group, int point) const {
    T* result = point < points_ ? given_.kernel_gradient : given_.root_gradient;
    if (!result) return nullptr;
    if (group)
      return &partial_sums_[((group - 1) * (points_ + 1) + point) * matrix_size_];
    return point < points_ ? result + used_.point(point) * matrix_size_ : result;
  }

  void add_up_groups() const {
    if (groups_ == 1) return;
    // A job takes the same stretch of every group, which stays in the cache.
    const int64_t stretch = std::max(1 << 10, (1 << 16) / groups_);
    const int64_t in_matrix = divide_up(matrix_size_, stretch);
    const int64_t points_in_job = std::max<int64_t>(1, stretch / matrix_size_);
    run_jobs(threads_, divide_up(points_ + 1, points_in_job) * in_matrix, [&] {
      return [&](int64_t job) {
        const int64_t first = job % in_matrix * stretch;
        const int64_t start = job / in_matrix * points_in_job;
        const int64_t end = std::min<int64_t>(points_ + 1, start + points_in_job);
        for (int point = int(start); point < end; ++point) {
          if (sums_of(0, point))
            add_up(point, first, std::min(stretch, matrix_size_ - first));
        }
      };
    });
  }

  void add_up(int point, int64_t first, int64_t size) const {
    for (int apart = 1; apart < groups_; apart *= 2) {
      for (int group = 0; group < groups_; group += 2 * apart) {
        T* __restrict sums = sums_of(group, point) + first;
        const T* others = sums_of(group + apart, point) + first;
        for (int64_t i = 0; i < size; ++i) sums[i] += others[i];
      }
    }
  }

  const BackwardProducts<T>& given_;
  const Convolution<T>& conv_;
  const Threads& threads_;
  UsedPoints used_;
  std::optional<CellMasks<T>> masks_;  // For the direct route.
  int points_, buckets_;
  int64_t items_, matrix_size_;
  Matrices<T> kernel_, root_;
  int groups_;
  Buffer<T> partial_sums_;  // [groups - 1, points + 1, in_channels, columns]
};

template <typename T>
class Backward<T>::Worker {
 public:
  explicit Worker(const Backward& pass)
      : pass_(pass), given_(pass.given_), conv_(pass.conv_), table_(given_.upstream) {
    if (pass.masks_)
      collector_.emplace(conv_, *given_.plan, *pass.masks_, given_.columns);
    if (given_.plan) reader_.emplace(*given_.plan);
  }

  void run(const Task& task) {
    task_ = task;
    stride_ = Bands<T>(task.channels.size(), 1, kMaxChannels).stride();
    is_started_.assign(task.for_weights ? task.points.size() : 0, false);
    const int64_t size = int64_t(task.channels.size()) * given_.columns;
    for (int64_t item = task.first_item; item < task.last_item; ++item) {
      if (item > task.first_item && (item - task.first_item) % kItemsInRun == 0) {
        for (int at = 0; at < int(is_started_.size()); ++at) {
          if (!is_started_[at]) continue;
          totals_.take(weight_sums(task.points.first + at), size, at * size);
        }
      }
      run_item(int(item / conv_.signals), int(item % conv_.signals));
    }
    for (int at = 0; at < int(is_started_.size()); ++at) {
      T* sums = weight_sums(task.points.first + at);
      if (sums && !is_started_[at]) std::fill_n(sums, size, T(0));
      if (sums) totals_.give(sums, size, at * size);
    }
  }

 private:
  // After so many items, the weights' sums so far move into `totals_`.
  static constexpr int kItemsInRun = 32;

  void run_item(int bucket, int signal) {
    const Range sources = pass_.sources_of(bucket), points = task_.points;
    const int64_t at =
        (int64_t(signal) * conv_.sources + sources.first) * conv_.in_channels +
        task_.channels.first;
    nodes_ = conv_.nodes + at;
    if (!given_.plan) fetch_ahead(at, sources.size());
    if (task_.for_nodes) sums_.zeros(sources.size() * stride_);
    const bool has_blocks = given_.plan && points.first < pass_.points_ &&
                            (task_.for_nodes || given_.kernel_gradient);
    if (has_blocks) collector_ ? add_lists(bucket, signal) : add_blocks(bucket, signal);
    if (given_.root_kernel && points.last > pass_.points_) {
      const Rows<const T> upstream{given_.upstream.row(signal, sources.first),
                                   given_.upstream.stride, in_order()};
      add({pass_.root_, 0}, pass_.points_, in_order(), sources.size(),
          [&](Range columns) {
            T* panel = multiplier_.panel(sources.size());
            microkernels<T>().copy(upstream, sources.size(), columns, panel);
            return panel;
          });
    }
    if (!task_.for_nodes) return;
    microkernels<T>().activate(
        {sums_.data(), stride_, sources.size(), task_.channels.size()}, nullptr,
        Activation::kLinear, given_.nodes_gradient + at, conv_.in_channels);
  }

  void add_lists(int bucket, int signal) {
    const UsedPoints& used = pass_.used_;
    collector_->for_each_panel(
        bucket, given_.upstream.of(signal),
        [&](int rank, int next, const uint16_t* owners, int rows, const T* panel) {
          if (rank < task_.points.first || rank >= task_.points.last) return;
          add({pass_.kernel_, used.point(rank), used.point(next)}, rank, owners, rows,
              [&](Range) { return panel; });
        });
  }

  void add_blocks(int bucket, int signal) {
    const Range points = task_.points;
    const int64_t count =
        task_.for_nodes ? pass_.sources_of(bucket).size() * stride_ : 0;
    add_tiles(given_.plan->tiles(bucket), sums_.data(), count, [&](int index) {
      const Tile<T>& tile = reader_->read(index);
      const Neighbours<T> targets = table_.of(tile, signal);
      for (int at = 0; at < tile.blocks; ++at) {
        const int rank = pass_.used_.rank(tile.point(at));
        if (rank < points.first || rank >= points.last) continue;
        if (points.size() > pass_.points_) table_.prefetch(tile, at + 1);
        const Block<T> block = tile.block(at);
        add({pass_.kernel_, tile.point(at), tile.point(at + 1)}, rank, block.owners,
            block.rows, [&](Range columns) {
              T* panel = multiplier_.panel(block.rows);
              microkernels<T>().gather(block, targets, columns, panel);
              return panel;
            });
      }
    });
  }

  // Dense products are bound by memory, so each fetches for another: the first where
  // the item's gradient goes, the second the next item's nodes.
  void fetch_ahead(int64_t at, int64_t rows) {
    if (task_.channels.size() < conv_.in_channels) return;
    const int64_t size = rows * conv_.in_channels;
    if (task_.for_nodes)
      multiplier_.ahead = stretch<T>(given_.nodes_gradient + at, size);
    ahead_ = stretch(nodes_ + size, std::min(size, conv_.nodes_size() - at - size));
  }

  // Both products of one block, for whose columns `fill` gives a panel.
  template <typename Fill>
  void add(const Matrix<T>& matrix, int point, const uint16_t* owners, int rows,
           const Fill& fill) {
    T* weights = task_.for_weights ? weight_sums(point) : nullptr;
    const bool adds = weights && is_started_[point - task_.points.first];
    if (weights) is_started_[point - task_.points.first] = true;
    for (int column = 0; column < given_.columns; column += kPanel<T>) {
      const Range columns = panel_at<T>(column, given_.columns);
      const T* panel = fill(columns);
      if (task_.for_nodes) {
        multiplier_.add_panel(panel, rows, matrix, column, task_.channels,
                              {sums_.data(), stride_, owners});
      }
      if (!weights) continue;
      multiplier_.products.correlate(
          {nodes_, conv_.in_channels, owners}, panel, rows,
          {weights + column, given_.columns, task_.channels.size(), columns.size()},
          adds, ahead_);
    }
  }

  T* weight_sums(int point) const {
    T* sums = pass_.sums_of(task_.group, point);
    return sums ? sums + int64_t(task_.channels.first) * given_.columns : nullptr;
  }

  const Backward& pass_;
  const BackwardProducts<T>& given_;
  const Convolution<T>& conv_;
  std::optional<TileReader<T>> reader_;
  std::optional<Collector<T>> collector_;
  NeighbourTable<T> table_;
  Multiplier<T> multiplier_;
  Task task_{};
  std::vector<bool> is_started_;  // Whether a control point's sums have been written.
  const T* nodes_ = nullptr;      // The item's, from the task's first channel.
  Buffer<T> sums_;                // Their gradient.
  int stride_ = 0;
  LongSums totals_;
  Piece<const T> ahead_{};
};

}  // namespace

template <typename T>
void multiply_backward(const BackwardProducts<T>& products, const Threads& threads) {
  Backward<T>(products, threads).run();
}

template void multiply_backward(const BackwardProducts<float>&, const Threads&);
template void multiply_backward(const BackwardProducts<double>&, const Threads&);

}  // namespace keras_gdl::cpu
