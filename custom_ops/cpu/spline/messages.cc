// The passes that compute nodes[source] @ kernel[point] for each row of a plan by
// source, and hand it to the row's entries.

#include "custom_ops/cpu/spline/passes.h"
#include "custom_ops/cpu/spline/row_locks.h"
#include "custom_ops/cpu/spline/tile_reader.h"

namespace keras_gdl::cpu {
namespace {

template <typename T>
class Transformer {
 public:
  Transformer(const Convolution<T>& conv, PlanView<T> plan, const Matrices<T>& kernel,
              int stride)
      : conv_(conv), plan_(plan), kernel_(kernel), stride_(stride) {}

  // Calls visit(block, its products) for each block of a tile.
  template <typename Visit>
  void for_each_block(int index, const Tile<T>& tile, int64_t signal, Range columns,
                      const Visit& visit) {
    const int64_t first =
        signal * conv_.sources + plan_.owners(plan_.place(index).bucket).first;
    const T* nodes = conv_.nodes + first * conv_.in_channels;
    for (int at = 0; at < tile.blocks; ++at) {
      const Block<T> block = tile.block(at);
      T* products = products_.zeros(block.rows * stride_);
      multiplier_.add_rows({nodes, conv_.in_channels, block.owners}, block.rows,
                           {kernel_, tile.point(at), tile.point(at + 1)}, columns,
                           {products, stride_, in_order()});
      visit(block, products);
    }
  }

 private:
  const Convolution<T>& conv_;
  PlanView<T> plan_;
  const Matrices<T>& kernel_;
  int stride_;
  Multiplier<T> multiplier_;
  Buffer<T> products_;
};

}  // namespace

// A job makes one band of the messages of one tile and signal. The winner doesn't
// depend on the order in which they arrive.
template <typename T>
void send_messages(const Convolution<T>& conv, PlanView<T> plan,
                   const Matrices<T>& kernel, const Output<T>& output,
                   const Threads& threads) {
  fill(threads, output.values, conv.output_size(), T(0));
  fill(threads, output.winners, conv.output_size(), -1);
  const int64_t items = int64_t(plan.num_tiles()) * conv.signals;
  const Bands<T> bands(conv.out_channels, parts_for(threads, items));
  const int stride = bands.stride();
  RowLocks locks(threads);
  run_jobs(threads, items * bands.count(), [&] {
    return [&, reader = TileReader<T>(plan), buffer = Buffer<T>(),
            transformer =
                Transformer<T>(conv, plan, kernel, stride)](int64_t job) mutable {
      const int64_t item = job / bands.count(), signal = item % conv.signals;
      const int index = int(item / conv.signals);
      const Range columns = bands[job % bands.count()];
      const Tile<T>& tile = reader.read(index);
      T* messages = buffer.zeros((tile.edges + 1) * stride);
      transformer.for_each_block(
          index, tile, signal, columns, [&](const Block<T>& block, const T* products) {
            microkernels<T>().scatter(block, products, columns.size(), stride,
                                      messages);
          });
      for (int slot = 0; slot < tile.edges; ++slot) {
        const int64_t row = signal * conv.targets + tile.neighbours[slot];
        const int64_t at = row * conv.out_channels + columns.first;
        locks.with(row * bands.count() + job % bands.count(), [&] {
          microkernels<T>().compete(messages + slot * stride, tile.indices[slot],
                                    columns.size(), output.values + at,
                                    output.winners + at);
        });
      }
    };
  });
}

// A job is a tile, and owns its edges' rows of the gradient.
template <typename T>
void differentiate_pseudo(const Convolution<T>& conv, PlanView<T> plan,
                          const Features<T>& upstream, T* gradient,
                          const Threads& threads) {
  const int terms = conv.spline.support(), dimensions = conv.spline.dimensions;
  Matrices<T> kernel(conv.kernel, conv.spline.control_points(), conv.in_channels,
                     conv.out_channels);
  if (reuses_weights(conv, plan)) kernel.pack(threads, plan.used());
  const Bands<T> bands(conv.out_channels, 1);
  run_jobs(threads, plan.num_tiles(), [&] {
    return [&, reader = TileReader<T>(plan, TileReader<T>::kTerms),
            transformer = Transformer<T>(conv, plan, kernel, bands.stride()),
            table = NeighbourTable<T>(upstream),
            buffer = Buffer<T>()](int64_t index) mutable {
      const Tile<T>& tile = reader.read(int(index));
      T* by_term = buffer.zeros((tile.edges + 1) * terms);
      for (int signal = 0; signal < conv.signals; ++signal) {
        const Neighbours<T> targets = table.of(tile, signal);
        for (int band = 0; band < bands.count(); ++band) {
          transformer.for_each_block(int(index), tile, signal, bands[band],
                                     [&](const Block<T>& block, const T* products) {
                                       microkernels<T>().dot(
                                           block, products, bands.stride(), targets,
                                           bands[band], terms, by_term);
                                     });
        }
      }
      for (int slot = 0; slot < tile.edges; ++slot) {
        const int64_t at = int64_t(tile.indices[slot]) * dimensions;
        const EdgeBasis<T> basis(conv.spline, conv.pseudo + at);
        const int divisor = plan.degrees() ? plan.degrees()[tile.neighbours[slot]] : 1;
        for (int axis = 0; axis < dimensions; ++axis) {
          T sum = 0;
          for (int term = 0; term < terms; ++term) {
            sum += by_term[slot * terms + term] * basis.derivative(term, axis);
          }
          gradient[at + axis] = sum / T(divisor);
        }
      }
    };
  });
}

template void send_messages(const Convolution<float>&, PlanView<float>,
                            const Matrices<float>&, const Output<float>&,
                            const Threads&);
template void send_messages(const Convolution<double>&, PlanView<double>,
                            const Matrices<double>&, const Output<double>&,
                            const Threads&);
template void differentiate_pseudo(const Convolution<float>&, PlanView<float>,
                                   const Features<float>&, float*, const Threads&);
template void differentiate_pseudo(const Convolution<double>&, PlanView<double>,
                                   const Features<double>&, double*, const Threads&);

}  // namespace keras_gdl::cpu
