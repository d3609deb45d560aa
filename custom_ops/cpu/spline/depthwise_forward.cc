// The forward pass of a depthwise or separable layer. A job owns one bucket of targets
// for one signal. It finishes a batch of them while their rows are in the cache.

#include "custom_ops/cpu/spline/list_reader.h"
#include "custom_ops/cpu/spline/passes.h"

namespace keras_gdl::cpu {
namespace {

constexpr int kTargetsInBatch = 2 * kStreamedRows;

template <typename T>
struct Shared {
  const Convolution<T>& conv;
  const Finish<T>& finish;
  const ForwardWeights<T>& weights;
  const Output<T>& output;
  const Features<T> nodes;
  const Table<const T> kernel;
};

template <typename T>
class Worker : Shared<T> {
 public:
  Worker(const Shared<T>& shared, PlanView<T> plan)
      : Shared<T>(shared), reader_(conv, plan, conv.in_channels) {}

  void operator()(int64_t job) {
    const int signal = int(job % conv.signals), width = kernel.columns;
    const Range targets = reader_.open(int(job / conv.signals));
    for (int first = targets.first; first < targets.last; first += kTargetsInBatch) {
      const int rows = std::min(kTargetsInBatch, targets.last - first);
      const int64_t at = int64_t(signal) * conv.targets + first;
      T* sums = aggregated_.zeros(int64_t(rows) * width);
      for (int64_t row = 0; row < rows; ++row) {
        conv.aggregation == Aggregation::kMax
            ? take_largest(signal, first + int(row), sums + row * width, at + row)
            : add_up(signal, first + int(row), sums + row * width);
      }
      finish.pointwise_kernel ? mix(rows, at) : add_roots(rows, at);
    }
  }

 private:
  using Shared<T>::conv, Shared<T>::finish, Shared<T>::weights, Shared<T>::output;
  using Shared<T>::nodes, Shared<T>::kernel;

  void add_up(int signal, int target, T* sums) {
    reader_.add_runs(target, nodes.of(signal), sums,
                     [&](const auto& edges, const auto& from) {
                       microkernels<T>().convolve(edges, from, kernel, sums);
                     });
  }

  void take_largest(int signal, int target, T* values, int64_t row) {
    const Maxima<T> maxima{maxima_.reserve(2 * kernel.columns), 0, kernel.columns};
    maxima.clear();
    reader_.for_each_run(target, [&](const Edges<T>& edges) {
      microkernels<T>().contend(edges, nodes.of(signal), kernel, maxima);
    });
    maxima.read(conv.in_channels, values, output.winners + row * conv.in_channels);
  }

  void add_roots(int rows, int64_t first) {
    const int channels = conv.in_channels;
    for (int64_t row = 0; finish.root_kernel && row < rows; ++row) {
      T* __restrict sums = &aggregated_[row * kernel.columns];
      const T* roots = finish.roots + (first + row) * channels;
      for (int c = 0; c < channels; ++c) sums[c] += roots[c] * finish.root_kernel[c];
    }
    activate({aggregated_.data(), kernel.columns, rows, channels}, first);
  }

  void mix(int rows, int64_t first) {
    const int channels = conv.in_channels, filters = conv.out_channels;
    if (output.aggregated) {
      microkernels<T>().activate({aggregated_.data(), kernel.columns, rows, channels},
                                 nullptr, Activation::kLinear,
                                 output.aggregated + first * channels, channels);
    }
    const int stride = Bands<T>(filters, 1, kMaxChannels).stride();
    const Rows<T> sums{mixed_.zeros(int64_t(rows) * stride), stride, in_order()};
    const int roots = finish.root_channels;
    if (finish.root_kernel) {
      multiplier_.ahead = stretch(finish.roots + first * roots, int64_t(rows) * roots);
    }
    multiplier_.add_rows({aggregated_.data(), kernel.columns, in_order()}, rows,
                         {weights.kernel, 0}, {0, filters}, sums);
    if (finish.root_kernel) {
      multiplier_.ahead =
          stretch<T>(output.values + first * filters, int64_t(rows) * filters);
      multiplier_.add_rows({finish.roots + first * roots, roots, in_order()}, rows,
                           {weights.root, 0}, {0, filters}, sums);
    }
    activate({sums.first, stride, rows, filters}, first);
  }

  void activate(Piece<const T> sums, int64_t first) const {
    microkernels<T>().activate(sums, finish.bias, finish.activation,
                               output.values + first * sums.columns, sums.columns);
  }

  ListReader<T> reader_;
  Multiplier<T> multiplier_;
  Buffer<T> aggregated_, mixed_, maxima_;
};

}  // namespace

template <typename T>
void forward_depthwise(const Convolution<T>& conv, const Finish<T>& finish,
                       PlanView<T> plan, const ForwardWeights<T>& weights,
                       const Output<T>& output, const Threads& threads) {
  Buffer<T> storage;
  const DepthwiseKernel<T> kernel(conv, plan.used());
  const Shared<T> shared{
      conv,          finish, weights, output, padded_nodes(conv, storage, threads),
      kernel.table()};
  run_jobs(threads, int64_t(plan.buckets()) * conv.signals,
           [&] { return Worker<T>(shared, plan); });
}

template void forward_depthwise(const Convolution<float>&, const Finish<float>&,
                                PlanView<float>, const ForwardWeights<float>&,
                                const Output<float>&, const Threads&);
template void forward_depthwise(const Convolution<double>&, const Finish<double>&,
                                PlanView<double>, const ForwardWeights<double>&,
                                const Output<double>&, const Threads&);

}  // namespace keras_gdl::cpu
