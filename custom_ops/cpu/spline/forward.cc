// The forward pass. A job owns one band of channels of one bucket of targets, for one
// signal. It adds up in scratch rows, and writes the output once.

#include <optional>

#include "custom_ops/cpu/spline/collector.h"
#include "custom_ops/cpu/spline/passes.h"
#include "custom_ops/cpu/spline/tile_reader.h"

namespace keras_gdl::cpu {

namespace {

// Where no plan gives the buckets.
constexpr int kRowsInJob = 8 * kStreamedRows;

template <typename T>
struct Forward {
  const Convolution<T>& conv;
  const Finish<T>& finish;
  const ForwardWeights<T>& weights;
  const Output<T>& output;
  const Threads& threads;

  // The sums of one job.
  struct Part {
    int signal;
    Range targets, columns;
    T* sums;
    int stride;
  };

  void gather_first(PlanView<T> plan) const {
    Buffer<T> storage;
    const Features<T> nodes = padded_nodes(conv, storage, threads);
    for_each_block(
        plan, nodes, true,
        [&](Multiplier<T>& multiplier, const Part& part, const Tile<T>& tile, int index,
            const Neighbours<T>& neighbours) {
          const Block<T> block = tile.block(index);
          const Matrix<T> matrix{weights.kernel, tile.point(index),
                                 tile.point(index + 1)};
          for (int row = 0; row < conv.in_channels; row += kPanel<T>) {
            T* panel = multiplier.panel(block.rows);
            microkernels<T>().gather(block, neighbours,
                                     panel_at<T>(row, conv.in_channels), panel);
            multiplier.add_panel(panel, block.rows, matrix, row, part.columns,
                                 {part.sums, part.stride, block.owners});
          }
        });
  }

  void direct(PlanView<T> plan) const {
    Buffer<T> storage;
    const Features<T> nodes = padded_nodes(conv, storage, threads);
    const UsedPoints used = plan.used();
    const CellMasks<T> masks(conv.spline, used, conv.in_channels);
    const auto targets_of = [&](int bucket) { return plan.owners(bucket); };
    for_each_part(plan.buckets(), targets_of, true, [&] {
      return [&, collector = Collector<T>(conv, plan, masks, conv.in_channels)](
                 Multiplier<T>& multiplier, const Part& part, int bucket) mutable {
        collector.for_each_panel(
            bucket, nodes.of(part.signal),
            [&](int rank, int next, const uint16_t* owners, int rows, const T* panel) {
              const Matrix<T> matrix{weights.kernel, used.point(rank),
                                     used.point(next)};
              multiplier.add_panel(panel, rows, matrix, 0, part.columns,
                                   {part.sums, part.stride, owners});
            });
      };
    });
  }

  void joined(PlanView<T> plan) const {
    const JoinedKernel<T>& kernel = *weights.joined;
    const Buffer<T> storage = multiply_nodes(kernel.columns);
    const Features<T> products{storage.data(), conv.sources, kernel.columns};
    const bool has_root = kernel.has_root && finish.roots == conv.nodes;
    for_each_block(plan, products, !has_root,
                   [&](Multiplier<T>& multiplier, const Part& part, const Tile<T>& tile,
                       int index, const Neighbours<T>& neighbours) {
                     const Block<T> block = tile.block(index);
                     const int start =
                         tile.point(index) * kernel.stride + part.columns.first;
                     const int end = start + part.columns.size();
                     T* panel = multiplier.panel(block.rows);
                     for (int column = start; column < end; column += kPanel<T>) {
                       const Range columns = panel_at<T>(column, end);
                       microkernels<T>().gather(block, neighbours, columns, panel);
                       add_to_owners(block, panel, columns.size(),
                                     part.sums + column - start, part.stride);
                     }
                   });
  }

  void by_messages(PlanView<T> plan) const {
    const auto send = plan.has_lists() ? send_along_lists<T> : send_messages<T>;
    send(conv, plan, weights.kernel, output, threads);
    if (!finish.root_kernel && !finish.bias && finish.activation == Activation::kLinear)
      return;
    const auto targets_of = [&](int bucket) {
      return Range{bucket * kRowsInJob,
                   std::min(conv.targets, (bucket + 1) * kRowsInJob)};
    };
    for_each_part(int(divide_up(conv.targets, kRowsInJob)), targets_of, true, [&] {
      return [&](Multiplier<T>&, const Part& part, int) {
        start_from(part, output_of(part), conv.out_channels);
      };
    });
  }

 private:
  // nodes @ the joined kernel, for all signals.
  Buffer<T> multiply_nodes(int columns) const {
    const int64_t rows = int64_t(conv.signals) * conv.sources;
    Buffer<T> products(rows * columns);
    const int64_t channels = conv.in_channels;
    run_jobs(threads, divide_up(rows, kRowsInJob), [&] {
      return [&, multiplier = Multiplier<T>()](int64_t job) mutable {
        const int64_t end = std::min(rows, (job + 1) * kRowsInJob);
        for (int64_t first = job * kRowsInJob, last; first < end; first = last) {
          last = std::min(end, first + kStreamedRows);
          multiplier.ahead =
              stretch(conv.nodes + last * channels, (end - last) * channels);
          T* sums = &products[first * columns];
          std::fill_n(sums, (last - first) * columns, T(0));
          multiplier.add_rows({conv.nodes + first * channels, channels, in_order()},
                              int(last - first), {weights.kernel, 0}, {0, columns},
                              {sums, columns, in_order()});
        }
      };
    });
    return products;
  }

  // Without `multiplies_roots`, the root term lies at the end of each row of
  // `features`.
  template <typename AddBlock>
  void for_each_block(PlanView<T> plan, const Features<T>& features,
                      bool multiplies_roots, const AddBlock& add_block) const {
    const auto targets_of = [&](int bucket) { return plan.owners(bucket); };
    for_each_part(plan.buckets(), targets_of, multiplies_roots, [&] {
      return [&, reader = TileReader<T>(plan), table = NeighbourTable<T>(features)](
                 Multiplier<T>& multiplier, const Part& part, int bucket) mutable {
        if (!multiplies_roots) {
          const int column = features.stride - weights.joined->stride;
          start_from(part,
                     features.row(part.signal, part.targets.first) + column +
                         part.columns.first,
                     features.stride);
        }
        const int64_t count = int64_t(part.targets.size()) * part.stride;
        add_tiles(plan.tiles(bucket), part.sums, count, [&](int index) {
          const Tile<T>& tile = reader.read(index);
          const Neighbours<T> neighbours = table.of(tile, part.signal);
          for (int block = 0; block < tile.blocks; ++block) {
            table.prefetch(tile, block + 1);
            add_block(multiplier, part, tile, block, neighbours);
          }
        });
      };
    });
  }

  // Each thread gets a function from `make_aggregate`, which adds to sums of zero.
  template <typename TargetsOf, typename MakeAggregate>
  void for_each_part(int buckets, const TargetsOf& targets_of, bool multiplies_roots,
                     const MakeAggregate& make_aggregate) const {
    const int64_t items = int64_t(buckets) * conv.signals;
    const Bands<T> bands(conv.out_channels, parts_for(threads, items));
    run_jobs(threads, items * bands.count(), [&] {
      return [&, aggregate = make_aggregate(), multiplier = Multiplier<T>(),
              sums = Buffer<T>()](int64_t job) mutable {
        const int64_t item = job / bands.count();
        const int bucket = int(item / conv.signals), stride = bands.stride();
        const Range targets = targets_of(bucket);
        const Part part{int(item % conv.signals), targets, bands[job % bands.count()],
                        sums.zeros(targets.size() * stride), stride};
        aggregate(multiplier, part, bucket);
        if (finish.root_kernel && multiplies_roots) add_root(multiplier, part);
        microkernels<T>().activate(
            {part.sums, stride, targets.size(), part.columns.size()},
            finish.bias ? finish.bias + part.columns.first : nullptr, finish.activation,
            output_of(part), conv.out_channels);
      };
    });
  }

  void add_root(Multiplier<T>& multiplier, const Part& part) const {
    const int channels = finish.root_channels;
    multiplier.add_rows(
        {finish.roots + first_row(part) * channels, channels, in_order()},
        part.targets.size(), {weights.root, 0}, part.columns,
        {part.sums, part.stride, in_order()});
  }

  static void start_from(const Part& part, const T* rows, int64_t stride) {
    for (int row = 0; row < part.targets.size(); ++row) {
      std::copy_n(rows + row * stride, part.columns.size(),
                  part.sums + row * part.stride);
    }
  }

  int64_t first_row(const Part& part) const {
    return int64_t(part.signal) * conv.targets + part.targets.first;
  }

  T* output_of(const Part& part) const {
    return output.values + first_row(part) * conv.out_channels + part.columns.first;
  }
};

}  // namespace

template <typename T>
std::shared_ptr<const ForwardWeights<T>> pack_weights(const Convolution<T>& conv,
                                                      const Finish<T>& finish,
                                                      const Threads& threads) {
  auto weights = std::make_shared<ForwardWeights<T>>(conv, finish);
  weights->pack(threads, {conv.spline.control_points()});
  return weights;
}

template <typename T>
void forward(const Convolution<T>& conv, const Finish<T>& finish,
             const Output<T>& output, const Threads& threads, PlanBytes given,
             const ForwardWeights<T>* weights) {
  Buffer<char> storage;
  const PlanView<T> plan = find_plan(conv, Pass::kForward, given, storage, threads);
  if (conv.output_size() == 0 && conv.aggregated_size() == 0) return;
  prefer_huge_pages(output.values, conv.output_size() * sizeof(T));
  std::optional<ForwardWeights<T>> own;
  if (!weights) {
    weights = &own.emplace(conv, finish);
    if (own->joined || reuses_weights(conv, plan)) own->pack(threads, plan.used());
  }
  if (conv.is_depthwise) {
    return forward_depthwise(conv, finish, plan, *weights, output, threads);
  }
  const Forward<T> pass{conv, finish, *weights, output, threads};
  if (conv.aggregation == Aggregation::kMax) return pass.by_messages(plan);
  if (weights->joined) return pass.joined(plan);
  plan.has_lists() ? pass.direct(plan) : pass.gather_first(plan);
}

template std::shared_ptr<const ForwardWeights<float>> pack_weights(
    const Convolution<float>&, const Finish<float>&, const Threads&);
template void forward(const Convolution<float>&, const Finish<float>&,
                      const Output<float>&, const Threads&, PlanBytes,
                      const ForwardWeights<float>*);
template std::shared_ptr<const ForwardWeights<double>> pack_weights(
    const Convolution<double>&, const Finish<double>&, const Threads&);
template void forward(const Convolution<double>&, const Finish<double>&,
                      const Output<double>&, const Threads&, PlanBytes,
                      const ForwardWeights<double>*);

}  // namespace keras_gdl::cpu
