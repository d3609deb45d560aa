// The passes that need each edge's own message, from lists by source.
//
// A source has a table with a row for each control point, which an edge interpolates.
// In a full layer, that is the source times each of the kernel's matrices.

#include <optional>

#include "custom_ops/cpu/spline/list_reader.h"
#include "custom_ops/cpu/spline/passes.h"
#include "custom_ops/cpu/spline/row_locks.h"

namespace keras_gdl::cpu {
namespace {

// So many sources' tables stay in the first-level cache, if the kernel is small.
constexpr int kSourcesInBatch = 2 * kSliceRows;

template <typename Visit>
void for_each_batch(Range sources, const Visit& visit) {
  for (int first = sources.first; first < sources.last; first += kSourcesInBatch) {
    visit(Range{first, std::min(sources.last, first + kSourcesInBatch)});
  }
}

// One thread's tables of a batch of sources.
template <typename T>
class SourceTables {
 public:
  SourceTables(const Convolution<T>& conv, UsedPoints used, const Matrices<T>& kernel)
      : conv_(conv),
        used_(used),
        kernel_(kernel),
        width_(padded<T>(conv.out_channels)),
        stride_(used.count * width_ + kLine<T>) {}

  void make(int64_t signal, Range sources) {
    first_ = sources.first;
    const int channels = conv_.in_channels, rows = sources.size();
    const T* nodes = conv_.nodes + (signal * conv_.sources + first_) * channels;
    microkernels<T>().copy({nodes, channels, in_order()}, rows, {0, channels},
                           multiplier_.panel(rows));
    T* tables = tables_.zeros(rows * stride_);
    for (int rank = 0; rank < used_.count; ++rank) {
      multiplier_.add_panel(multiplier_.panel(rows), rows, {kernel_, used_.point(rank)},
                            0, {0, conv_.out_channels},
                            {tables + rank * width_, stride_, in_order()});
    }
  }

  Table<const T> of(int source) const {
    return {&tables_[(source - first_) * stride_], width_};
  }

 private:
  const Convolution<T>& conv_;
  UsedPoints used_;
  const Matrices<T>& kernel_;
  int width_, stride_, first_ = 0;
  Multiplier<T> multiplier_;
  Buffer<T> tables_;
};

}  // namespace

// A job is one bucket for one signal. Where the edges outnumber the targets enough to
// pay for it, each thread has maxima of its own, and needs no lock. The winner doesn't
// depend on the order of the comparisons.
template <typename T>
void send_along_lists(const Convolution<T>& conv, PlanView<T> plan,
                      const Matrices<T>& kernel, const Output<T>& output,
                      const Threads& threads) {
  const int channels = conv.out_channels, width = padded<T>(channels);
  const int copies = std::clamp(conv.num_edges / conv.targets / 4, 1, threads.count);
  const RowJobs rows(int64_t(conv.signals) * conv.targets, width);
  Buffer<T> storage;
  storage.borrow(copies * rows.rows * 2 * width, threads);
  const auto maxima_at = [&](int64_t copy, int64_t row) {
    return Maxima<T>{&storage[(copy * rows.rows + row) * 2 * width], 2 * width, width};
  };
  const auto for_each_row = [&](const auto& visit) {
    run_jobs(threads, rows.count(), [&] {
      return [&](int64_t job) {
        for (int64_t row = rows.first(job); row < rows.first(job + 1); ++row)
          visit(row);
      };
    });
  };
  for_each_row([&](int64_t row) {
    for (int copy = 0; copy < copies; ++copy) maxima_at(copy, row).clear();
  });
  RowLocks locks(threads);
  std::atomic<int> workers{0};
  run_jobs(threads, int64_t(plan.buckets()) * conv.signals, [&] {
    return [&, copy = workers++ % copies,
            reader = ListReader<T>(conv, plan, conv.message_channels()),
            tables = SourceTables<T>(conv, plan.used(), kernel)](int64_t job) mutable {
      const int64_t signal = job % conv.signals;
      const Maxima<T> maxima = maxima_at(copy, signal * conv.targets);
      const auto send = [&](const Edges<T>& edges, Table<const T> table) {
        const auto contend = microkernels<T>().contend;
        if (copies == threads.count) return contend(edges, {}, table, maxima);
        for (int edge = 0; edge < edges.count; ++edge) {
          locks.with(edges.neighbours[edge],
                     [&] { contend(edges.only(edge), {}, table, maxima); });
        }
      };
      for_each_batch(reader.open(int(job / conv.signals)), [&](Range sources) {
        tables.make(signal, sources);
        for (int source = sources.first; source < sources.last; ++source) {
          reader.for_each_run(source,
                              [&](auto edges) { send(edges, tables.of(source)); });
        }
      });
    };
  });
  for_each_row([&](int64_t row) {
    const Maxima<T> maxima = maxima_at(0, row);
    for (int copy = 1; copy < copies; ++copy) {
      microkernels<T>().merge(maxima_at(copy, row).first, maxima);
    }
    maxima.read(channels, output.values + row * channels,
                output.winners + row * channels);
  });
}

// A job is a bucket, and owns its edges' rows of the gradient.
template <typename T>
void differentiate_along_lists(const Convolution<T>& conv, PlanView<T> plan,
                               const Features<T>& upstream, T* gradient,
                               const Threads& threads) {
  const int dimensions = conv.spline.dimensions;
  Matrices<T> kernel;
  std::optional<DepthwiseKernel<T>> depthwise;
  if (conv.is_depthwise) {
    depthwise.emplace(conv, plan.used());
  } else {
    kernel = {conv.kernel, conv.spline.control_points(), conv.in_channels,
              conv.out_channels};
    kernel.pack(threads, plan.used());
  }
  Buffer<T> storage;
  const Features<T> nodes =
      depthwise ? padded_nodes(conv, storage, threads) : Features<T>{};
  fill(threads, gradient, conv.pseudo_size(), T(0));
  run_jobs(threads, plan.buckets(), [&] {
    return [&, reader = ListReader<T>(conv, plan, conv.message_channels()),
            tables = SourceTables<T>(conv, plan.used(), kernel)](int bucket) mutable {
      for (int signal = 0; signal < conv.signals; ++signal) {
        for_each_batch(plan.owners(bucket), [&](Range sources) {
          if (!depthwise) tables.make(signal, sources);
          for (int axis = 0; axis < dimensions; ++axis) {
            reader.open(bucket, axis);
            for (int source = sources.first; source < sources.last; ++source) {
              reader.for_each_run(
                  source, upstream.of(signal),
                  [&](const Edges<T>& edges, const auto& from) {
                    microkernels<T>().project(
                        edges, from, depthwise ? nodes.row(signal, source) : nullptr,
                        depthwise ? depthwise->table() : tables.of(source),
                        gradient + axis, dimensions);
                  });
            }
          }
        });
      }
    };
  });
}

template void send_along_lists(const Convolution<float>&, PlanView<float>,
                               const Matrices<float>&, const Output<float>&,
                               const Threads&);
template void send_along_lists(const Convolution<double>&, PlanView<double>,
                               const Matrices<double>&, const Output<double>&,
                               const Threads&);
template void differentiate_along_lists(const Convolution<float>&, PlanView<float>,
                                        const Features<float>&, float*, const Threads&);
template void differentiate_along_lists(const Convolution<double>&, PlanView<double>,
                                        const Features<double>&, double*,
                                        const Threads&);

}  // namespace keras_gdl::cpu
