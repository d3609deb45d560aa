// The backward pass: through the activation, then along one of the routes.

#include <cstring>

#include "custom_ops/cpu/spline/passes.h"
#include "custom_ops/cpu/spline/tile_reader.h"

namespace keras_gdl::cpu {

template <typename T>
Features<T> prepare_upstream(const Upstream<T>& upstream, Buffer<T>& storage,
                             const Threads& threads) {
  const int channels = upstream.channels, width = padded<T>(channels);
  const bool is_max = upstream.winners;
  if (!is_max && upstream.activation == Activation::kLinear &&
      !upstream.bias_gradient && width == channels) {
    return {upstream.values, upstream.rows, width};
  }
  const int stride = is_max ? 2 * width + kLine<T> : width;
  const RowJobs jobs(int64_t(upstream.signals) * upstream.rows, width);
  T* values = storage.borrow(jobs.rows * stride, threads);
  Buffer<T> sums;
  if (upstream.bias_gradient) sums.zeros(jobs.count() * width);
  run_jobs(threads, jobs.count(), [&] {
    return [&](int64_t job) {
      const int64_t first = jobs.first(job), last = jobs.first(job + 1);
      T* own = upstream.bias_gradient ? &sums[job * width] : nullptr;
      const auto add = [&](int64_t from, int64_t to) {
        const int64_t at = (first + from) * channels;
        microkernels<T>().deactivate(
            {upstream.values + at, channels, int(to - from), channels},
            upstream.output ? upstream.output + at : nullptr, upstream.activation,
            values + (first + from) * stride, stride, own);
      };
      LongSums().in_runs(last - first, 2 * kShortSum, own, own ? width : 0, add);
      for (int64_t row = first; is_max && row < last; ++row) {
        for (int c = 0; c < width; ++c) {
          const typename Maxima<T>::Winner winner =
              c < channels ? upstream.winners[row * channels + c] : -1;
          std::memcpy(values + row * stride + width + c, &winner, sizeof winner);
        }
      }
    };
  });
  if (upstream.bias_gradient) {
    for (int64_t apart = 1; apart < jobs.count(); apart *= 2) {
      for (int64_t job = 0; job + apart < jobs.count(); job += 2 * apart) {
        for (int c = 0; c < width; ++c) {
          sums[job * width + c] += sums[(job + apart) * width + c];
        }
      }
    }
    for (int c = 0; c < channels; ++c)
      upstream.bias_gradient[c] = jobs.count() ? sums[c] : 0;
  }
  return {values, upstream.rows, stride, is_max ? width : 0};
}

namespace {

// The gradient for the joined products. A job owns one bucket's rows for one signal.
template <typename T>
Buffer<T> gather_joined(const Convolution<T>& conv, PlanView<T> plan,
                        const JoinedKernel<T>& kernel, const Features<T>& upstream,
                        const Threads& threads) {
  const int64_t width = kernel.columns;
  Buffer<T> result(int64_t(conv.signals) * conv.sources * width);
  run_jobs(threads, int64_t(plan.buckets()) * conv.signals, [&] {
    return [&, reader = TileReader<T>(plan), table = NeighbourTable<T>(upstream),
            multiplier = Multiplier<T>()](int64_t job) mutable {
      const int bucket = int(job / conv.signals), signal = int(job % conv.signals);
      const Range sources = plan.owners(bucket), tiles = plan.tiles(bucket);
      T* rows = &result[(int64_t(signal) * conv.sources + sources.first) * width];
      std::fill_n(rows, sources.size() * width, T(0));
      for (int row = 0; kernel.has_root && row < sources.size(); ++row) {
        std::copy_n(upstream.row(signal, sources.first + row), kernel.stride,
                    rows + (row + 1) * width - kernel.stride);
      }
      add_tiles(tiles, rows, sources.size() * width, [&](int index) {
        const Tile<T>& tile = reader.read(index);
        const Neighbours<T> targets = table.of(tile, signal);
        for (int at = 0; at < tile.blocks; ++at) {
          const Block<T> block = tile.block(at);
          T* panel = multiplier.panel(block.rows);
          for (int column = 0; column < conv.out_channels; column += kPanel<T>) {
            const Range columns = panel_at<T>(column, conv.out_channels);
            microkernels<T>().gather(block, targets, columns, panel);
            add_to_owners(block, panel, columns.size(),
                          rows + tile.point(at) * kernel.stride + column, width);
          }
        }
      });
    };
  });
  return result;
}

// After the gather, the joined kernel is to the nodes what a root kernel is.
template <typename T>
void backward_joined(const Convolution<T>& conv, const Finish<T>& finish,
                     PlanView<T> plan, const Features<T>& upstream,
                     const Gradients<T>& gradients, const Threads& threads) {
  const JoinedKernel<T> kernel(conv, finish);
  const Buffer<T> gathered = gather_joined(conv, plan, kernel, upstream, threads);
  const bool for_weights = gradients.kernel || gradients.root_kernel;
  const Buffer<T> joined(for_weights ? int64_t(conv.in_channels) * kernel.columns : 0);
  multiply_backward<T>({conv,
                        nullptr,
                        {gathered.data(), conv.sources, kernel.columns},
                        kernel.columns,
                        nullptr,
                        kernel.values.data(),
                        gradients.nodes,
                        nullptr,
                        joined.data()},
                       threads);
  kernel.for_each_row(
      conv, gradients.kernel, gradients.root_kernel,
      [&](int64_t at, T* row) { std::copy_n(&joined[at], conv.out_channels, row); });
}

}  // namespace

template <typename T>
void backward(const Convolution<T>& conv, const Finish<T>& finish,
              const Gradients<T>& gradients, const Threads& threads, PlanBytes given) {
  Buffer<char> plan_storage;
  const PlanView<T> plan =
      find_plan(conv, Pass::kBackward, given, plan_storage, threads);
  Buffer<T> storage;
  // A separable layer's winners belong before its pointwise kernel.
  const int32_t* winners = finish.pointwise_kernel ? nullptr : gradients.winners;
  const Features<T> upstream = prepare_upstream<T>(
      {gradients.upstream, conv.signals, conv.targets, conv.out_channels, winners,
       finish.activation, gradients.output, gradients.bias},
      storage, threads);
  if (conv.in_channels == 0 || conv.out_channels == 0) {
    fill(threads, gradients.nodes, conv.nodes_size(), T(0));
    fill(threads, gradients.pseudo, conv.pseudo_size(), T(0));
    fill(threads, gradients.kernel, conv.kernel_size(), T(0));
    return;
  }
  if (gradients.nodes)
    prefer_huge_pages(gradients.nodes, conv.nodes_size() * sizeof(T));
  if (gradients.kernel)
    prefer_huge_pages(gradients.kernel, conv.kernel_size() * sizeof(T));
  if (conv.is_depthwise) {
    return backward_depthwise(conv, finish, plan, upstream, gradients, threads);
  }
  if (gradients.pseudo) {
    const auto differentiate =
        plan.has_lists() ? differentiate_along_lists<T> : differentiate_pseudo<T>;
    differentiate(conv, plan, upstream, gradients.pseudo, threads);
  }
  if (!gradients.nodes && !gradients.kernel && !gradients.root_kernel) return;
  if (is_joined<T>(conv.geometry(), widths_of(conv))) {
    return backward_joined(conv, finish, plan, upstream, gradients, threads);
  }
  multiply_backward<T>(
      {conv, &plan, upstream, conv.out_channels, conv.kernel, finish.root_kernel,
       gradients.nodes, gradients.kernel, gradients.root_kernel},
      threads);
}

template Features<float> prepare_upstream(const Upstream<float>&, Buffer<float>&,
                                          const Threads&);
template Features<double> prepare_upstream(const Upstream<double>&, Buffer<double>&,
                                           const Threads&);
template void backward(const Convolution<float>&, const Finish<float>&,
                       const Gradients<float>&, const Threads&, PlanBytes);
template void backward(const Convolution<double>&, const Finish<double>&,
                       const Gradients<double>&, const Threads&, PlanBytes);

}  // namespace keras_gdl::cpu
