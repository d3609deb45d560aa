// A problem with a root term, a bias and an activation, as a framework would run it.

#ifndef KERAS_GDL_TESTS_WHOLE_LAYER_H_
#define KERAS_GDL_TESTS_WHOLE_LAYER_H_

#include <cmath>
#include <vector>

#include "custom_ops/tests/on_cpu.h"
#include "custom_ops/tests/reference.h"

namespace keras_gdl::tests {

// The gradients for the root kernel and the bias follow that for the kernel.
template <typename T>
class WholeLayer {
 public:
  WholeLayer(const Problem<T>& problem, Activation activation)
      : problem_(problem),
        shape_(problem.shape),
        activation_(activation),
        root_size_(shape_.sources == shape_.targets
                       ? int64_t(shape_.in_channels) * shape_.out_channels
                       : 0),
        weights_(root_size_ + shape_.out_channels) {
    for (size_t i = 0; i < weights_.size(); ++i) weights_[i] = T(std::sin(1.7 * i + 1));
  }

  Finish<T> finish() const {
    return {problem_.nodes.data(), shape_.in_channels,
            root_size_ ? weights_.data() : nullptr, weights_.data() + root_size_,
            activation_};
  }

  // With plans of this budget, and packed weights.
  Results<T> solve(int thread_count, int64_t budget) const {
    const cpu::Threads threads = threads_for(thread_count);
    const Convolution<T> conv = problem_.convolution();
    const Finish<T> finish = this->finish();
    std::vector<int64_t> words;
    const auto plan = [&](cpu::Pass pass) {
      const cpu::PlanRequest<T> request{conv.geometry(), conv.edges, conv.pseudo, pass,
                                        budget};
      std::vector<int64_t> made(cpu::plan_bytes(request) / 8);
      cpu::make_plan(request, made.data(), threads);
      words = made;  // A plan may move.
      return cpu::PlanBytes{words.data(), int64_t(8 * words.size())};
    };
    Results<T> results(shape_);
    results.kernel.resize(shape_.kernel_size() + weights_.size(), 1e9);
    int32_t* winners = results.winners.empty() ? nullptr : results.winners.data();
    T* others = results.kernel.data() + shape_.kernel_size();
    cpu::forward<T>(conv, finish, {results.output.data(), winners}, threads,
                    plan(cpu::Pass::kForward),
                    cpu::pack_weights(conv, finish, threads).get());
    cpu::backward<T>(
        conv, finish,
        {problem_.upstream.data(), winners, results.nodes.data(), results.pseudo.data(),
         results.kernel.data(), root_size_ ? others : nullptr, others + root_size_,
         results.output.data()},
        threads, plan(cpu::Pass::kBackward));
    return results;
  }

  // From the reference's `output` for the bare problem. At ReLU's kink, rounding
  // decides the slope. There it follows `actual`.
  Results<double> expected(std::vector<double> output, const Results<T>& actual) const {
    const int64_t ins = shape_.in_channels, outs = shape_.out_channels;
    Problem<T> inner = problem_;
    for (size_t at = 0; at < output.size(); ++at) {
      double sum = output[at] + weights_[root_size_ + at % outs], slope = 1;
      for (int64_t c = 0; root_size_ && c < ins; ++c) {
        sum += double(problem_.nodes[at / outs * ins + c]) *
               weights_[c * outs + at % outs];
      }
      if (activation_ == Activation::kRelu) {
        slope = std::fabs(sum) < 1e-3 ? actual.output[at] > 0 : sum > 0;
        sum = sum < 0 ? 0 : sum;
      } else if (activation_ == Activation::kElu && sum < 0) {
        slope = std::exp(sum);
        sum = std::expm1(sum);
      }
      output[at] = sum;
      inner.upstream[at] *= T(slope);
    }
    Results<double> results = reference(inner);
    results.output = output;
    results.kernel.resize(shape_.kernel_size() + weights_.size(), 0);
    double* others = results.kernel.data() + shape_.kernel_size();
    for (size_t at = 0; at < output.size(); ++at) {
      const double upstream = inner.upstream[at];
      others[root_size_ + at % outs] += upstream;
      for (int64_t c = 0; root_size_ && c < ins; ++c) {
        others[c * outs + at % outs] += upstream * problem_.nodes[at / outs * ins + c];
        results.nodes[at / outs * ins + c] += upstream * weights_[c * outs + at % outs];
      }
    }
    return results;
  }

 private:
  const Problem<T>& problem_;
  Shape shape_;
  Activation activation_;
  int64_t root_size_;       // Only where the nodes are the targets.
  std::vector<T> weights_;  // The root kernel, then the bias.
};

}  // namespace keras_gdl::tests

#endif  // KERAS_GDL_TESTS_WHOLE_LAYER_H_
