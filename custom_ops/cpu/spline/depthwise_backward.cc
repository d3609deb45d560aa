// The backward pass of a depthwise or separable layer.
//
// A separable layer's dense products come first. Then one walk along each source's
// edges gives its gradient, and its share in the kernel's. An *item* is one bucket of
// sources for one signal. A job is a *group* of items, with sums of its own for the
// kernel. The groups depend on the problem alone, and are added up in their order.

#include "custom_ops/cpu/spline/list_reader.h"
#include "custom_ops/cpu/spline/passes.h"

namespace keras_gdl::cpu {
namespace {

template <typename T>
class Walk {
 public:
  // `upstream` is the gradient for the aggregated messages.
  Walk(const Convolution<T>& conv, const Finish<T>& finish, PlanView<T> plan,
       const Features<T>& upstream, const Gradients<T>& gradients)
      : conv_(conv),
        plan_(plan),
        upstream_(upstream),
        gradients_(gradients),
        kernel_(conv, plan.used()),
        root_scales_(finish.pointwise_kernel ? nullptr : finish.root_kernel),
        has_root_share_(finish.pointwise_kernel && finish.root_kernel),
        width_(padded<T>(conv.in_channels)),
        size_((plan.used().count + int64_t(1)) * width_),
        items_(int64_t(plan.buckets()) * conv.signals),
        edges_in_run_(std::max<int64_t>(256, 16 * plan.used().count)),
        groups_(count_groups()),
        totals_(wants_weights() ? groups_ * size_ : 0) {}

  void run(const Threads& threads) {
    run_jobs(threads, groups_, [&] {
      return [&, scratch = Scratch{{conv_, plan_, width_}, {}, {}, {}}](
                 int64_t group) mutable { walk_group(group, scratch); };
    });
    if (wants_weights()) add_up_groups(threads);
  }

 private:
  struct Scratch {
    ListReader<T> reader;
    Buffer<T> own, gradient;  // One source's.
    Buffer<T> sums;           // For each used control point, and then the root term.
    double* group = nullptr;  // The totals of those.
    int64_t terms = 0;        // The most that one of the sums may hold.
  };

  bool wants_weights() const {
    return gradients_.kernel || (root_scales_ && gradients_.root_kernel);
  }

  int64_t count_groups() const {
    constexpr int64_t kMostGroups = 64;
    const int64_t edges = (int64_t(conv_.num_edges) + conv_.sources) * conv_.signals;
    return std::min({items_, kMostGroups, divide_up(edges, 2 * edges_in_run_)});
  }

  void walk_group(int64_t group, Scratch& scratch) const {
    scratch.sums.zeros(size_);
    scratch.own.zeros(width_);
    scratch.group = wants_weights() ? &totals_[group * size_] : nullptr;
    if (scratch.group) std::fill_n(scratch.group, size_, 0.0);
    for (int64_t item = items_ * group / groups_; item < items_ * (group + 1) / groups_;
         ++item) {
      const Range sources = scratch.reader.open(int(item / conv_.signals));
      for (int source = sources.first; source < sources.last; ++source) {
        walk_source(int(item % conv_.signals), source, scratch);
      }
    }
    if (scratch.group) count_terms(edges_in_run_, scratch);
  }

  void walk_source(int signal, int source, Scratch& scratch) const {
    const int channels = conv_.in_channels;
    const int64_t at = (int64_t(signal) * conv_.sources + source) * channels;
    const T* own = conv_.nodes + at;
    if (channels < width_)
      own = std::copy_n(own, channels, scratch.own.data()) - channels;
    T* const result = gradients_.nodes ? gradients_.nodes + at : nullptr;
    T* const sums =
        result && channels == width_ ? result : scratch.gradient.zeros(width_);
    if (result && has_root_share_ && sums != result)
      std::copy_n(result, channels, sums);
    if (!has_root_share_ && sums == result) std::fill_n(sums, channels, T(0));
    const Microkernels<T>& kernels = microkernels<T>();
    scratch.reader.add_runs(source, upstream_.of(signal), sums,
                            [&](const Edges<T>& edges, const Neighbourhood<T>& from) {
                              if (!scratch.group)
                                return kernels.convolve(edges, from, kernel_.table(),
                                                        sums);
                              kernels.walk_back(edges, from, kernel_.table(), own, sums,
                                                scratch.sums.data());
                              count_terms(edges.count, scratch);
                            });
    if (root_scales_) {
      add_products(root_scales_, upstream_.row(signal, source), sums);
      add_products(own, upstream_.row(signal, source), &scratch.sums[size_ - width_]);
      if (scratch.group) count_terms(1, scratch);
    }
    if (result && sums != result) std::copy_n(sums, channels, result);
  }

  // Ends the run of the weights' sums, once it is long enough.
  void count_terms(int64_t terms, Scratch& scratch) const {
    if ((scratch.terms += terms) < edges_in_run_) return;
    microkernels<T>().widen(scratch.sums.data(), size_, scratch.group);
    scratch.terms = 0;
  }

  void add_products(const T* left, const T* right, T* __restrict sums) const {
    for (int c = 0; c < conv_.in_channels; ++c) sums[c] += left[c] * right[c];
  }

  void add_up_groups(const Threads& threads) const {
    const UsedPoints used = plan_.used();
    const int64_t channels = conv_.in_channels;
    if (used.ranks) fill(threads, gradients_.kernel, conv_.kernel_size(), T(0));
    const RowJobs rows(used.count + 1,
                       int(std::min<int64_t>(groups_ * width_, 1 << 14)));
    run_jobs(threads, rows.count(), [&] {
      return [&](int64_t job) {
        for (int64_t rank = rows.first(job); rank < rows.first(job + 1); ++rank) {
          T* to = root_scales_ ? gradients_.root_kernel : nullptr;
          if (rank < used.count) to = gradients_.kernel;
          if (!to) continue;
          if (rank < used.count) to += used.point(int(rank)) * channels;
          for (int c = 0; c < channels; ++c) {
            double sum = 0;
            for (int64_t group = 0; group < groups_; ++group) {
              sum += totals_[group * size_ + rank * width_ + c];
            }
            to[c] = T(sum);
          }
        }
      };
    });
  }

  const Convolution<T>& conv_;
  const PlanView<T> plan_;
  const Features<T> upstream_;
  const Gradients<T>& gradients_;
  const DepthwiseKernel<T> kernel_;
  const T* root_scales_;       // A depthwise layer's root kernel.
  const bool has_root_share_;  // Whether the nodes' gradient holds that of the roots.
  const int width_;
  const int64_t size_, items_, edges_in_run_, groups_;
  Buffer<double> totals_;  // [groups, used points + 1, width]
};

}  // namespace

template <typename T>
void backward_depthwise(const Convolution<T>& conv, const Finish<T>& finish,
                        PlanView<T> plan, const Features<T>& upstream,
                        const Gradients<T>& gradients, const Threads& threads) {
  Features<T> for_messages = upstream;
  Buffer<T> products, storage;
  if (finish.pointwise_kernel) {
    const auto multiply = [&](const T* rows, int count, const T* matrix, T* for_rows,
                              T* for_matrix) {
      Convolution<T> dense = conv;
      dense.nodes = rows;
      dense.sources = count;
      multiply_backward<T>({dense, nullptr, upstream, conv.out_channels, nullptr,
                            matrix, for_rows, nullptr, for_matrix},
                           threads);
    };
    if (finish.root_kernel) {
      multiply(conv.nodes, conv.sources, finish.root_kernel, gradients.nodes,
               gradients.root_kernel);
    }
    const bool goes_on = gradients.nodes || gradients.pseudo || gradients.kernel;
    if (goes_on) products.borrow(conv.aggregated_size() + 1, threads);
    multiply(gradients.aggregated, conv.targets, finish.pointwise_kernel,
             products.data(), gradients.pointwise_kernel);
    if (!goes_on) return;
    for_messages = prepare_upstream<T>({products.data(), conv.signals, conv.targets,
                                        conv.in_channels, gradients.winners},
                                       storage, threads);
  }
  if (gradients.pseudo) {
    differentiate_along_lists(conv, plan, for_messages, gradients.pseudo, threads);
  }
  if (!gradients.nodes && !gradients.kernel && !gradients.root_kernel) return;
  Walk<T>(conv, finish, plan, for_messages, gradients).run(threads);
}

template void backward_depthwise(const Convolution<float>&, const Finish<float>&,
                                 PlanView<float>, const Features<float>&,
                                 const Gradients<float>&, const Threads&);
template void backward_depthwise(const Convolution<double>&, const Finish<double>&,
                                 PlanView<double>, const Features<double>&,
                                 const Gradients<double>&, const Threads&);

}  // namespace keras_gdl::cpu
