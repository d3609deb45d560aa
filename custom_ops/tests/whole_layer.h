// A problem with a root term, a bias and an activation, as a framework would run it.

#ifndef KERAS_GDL_TESTS_WHOLE_LAYER_H_
#define KERAS_GDL_TESTS_WHOLE_LAYER_H_

#include <cmath>
#include <vector>

#include "custom_ops/tests/on_cpu.h"
#include "custom_ops/tests/reference.h"

namespace keras_gdl::tests {

// The gradients for the root kernel, the bias and the pointwise kernel follow that for
// the kernel. With `filters`, a depthwise problem becomes a separable layer.
template <typename T>
class WholeLayer {
 public:
  WholeLayer(const Problem<T>& problem, Activation activation, int filters = 0)
      : problem_(problem), shape_(problem.shape), activation_(activation) {
    if (filters) shape_.out_channels = filters;
    const int64_t ins = shape_.in_channels, outs = shape_.out_channels;
    is_separable_ = filters;
    is_diagonal_ = shape_.is_depthwise && !filters;
    bias_ = shape_.sources == shape_.targets ? ins * (is_diagonal_ ? 1 : outs) : 0;
    pointwise_ = bias_ + outs;
    weights_ = waves(pointwise_ + ins * filters + 1, 1.7);
    upstream_ = filters ? waves(shape_.output_size(), 0.9) : problem.upstream;
  }

  Finish<T> finish() const {
    return {problem_.nodes.data(),
            shape_.in_channels,
            bias_ ? weights_.data() : nullptr,
            &weights_[bias_],
            activation_,
            is_separable_ ? &weights_[pointwise_] : nullptr};
  }

  // With the layer's filters, and the gradient that arrives at them.
  Problem<T> problem() const {
    Problem<T> whole = problem_;
    whole.shape = shape_;
    whole.upstream = upstream_;
    return whole;
  }

  // With plans of this budget, and packed weights.
  Results<T> solve(int thread_count, int64_t budget) const {
    const cpu::Threads threads = threads_for(thread_count);
    Convolution<T> conv = problem_.convolution();
    conv.out_channels = shape_.out_channels;
    const Finish<T> finish = this->finish();
    std::vector<int64_t> words;
    const auto plan = [&](cpu::Pass pass) {
      const cpu::PlanRequest<T> request{
          conv.geometry(), conv.edges, conv.pseudo, pass, budget, cpu::widths_of(conv)};
      std::vector<int64_t> made(cpu::plan_bytes(request) / 8);
      cpu::make_plan(request, made.data(), threads);
      words = made;  // A plan may move.
      return cpu::PlanBytes{words.data(), int64_t(8 * words.size())};
    };
    Results<T> results(shape_);
    results.kernel.resize(shape_.kernel_size() + weights_.size() - 1, 1e9);
    int32_t* winners = results.winners.empty() ? nullptr : results.winners.data();
    T* others = results.kernel.data() + shape_.kernel_size();
    std::vector<T> aggregated(is_separable_ ? shape_.aggregated_size() : 0, 1e9);
    cpu::forward<T>(conv, finish, {results.output.data(), winners, aggregated.data()},
                    threads, plan(cpu::Pass::kForward),
                    cpu::pack_weights(conv, finish, threads).get());
    cpu::backward<T>(conv, finish,
                     {upstream_.data(), winners, results.nodes.data(),
                      results.pseudo.data(), results.kernel.data(),
                      bias_ ? others : nullptr, others + bias_, results.output.data(),
                      is_separable_ ? others + pointwise_ : nullptr, aggregated.data()},
                     threads, plan(cpu::Pass::kBackward));
    return results;
  }

  // From the reference's output for the bare problem. At ReLU's kink, rounding decides
  // the slope. There it follows `actual`.
  Results<double> expected(const std::vector<double>& bare,
                           const Results<T>& actual) const {
    const int64_t ins = shape_.in_channels, outs = shape_.out_channels;
    std::vector<double> output(shape_.output_size()), others(weights_.size() - 1);
    std::vector<double> for_bare(bare.size()), for_roots(shape_.nodes_size());
    for (int64_t at = 0; at < shape_.output_size(); ++at) {
      const int64_t row = at / outs * ins, o = at % outs;
      // Calls visit(value, its gradient, place of its weight) for each product.
      const auto for_each_product = [&](const auto& visit) {
        for (int64_t c = 0; c < ins; ++c) {
          if (is_separable_)
            visit(bare[row + c], for_bare[row + c], pointwise_ + c * outs + o);
          if (!bias_ || (is_diagonal_ && c != o)) continue;
          visit(problem_.nodes[row + c], for_roots[row + c],
                is_diagonal_ ? c : c * outs + o);
        }
      };
      double sum = weights_[bias_ + o] + (is_separable_ ? 0 : bare[at]), slope = 1;
      for_each_product(
          [&](double value, double&, int64_t w) { sum += value * weights_[w]; });
      if (activation_ == Activation::kRelu) {
        slope = std::fabs(sum) < 1e-3 ? actual.output[at] > 0 : sum > 0;
        sum = sum < 0 ? 0 : sum;
      } else if (activation_ == Activation::kElu && sum < 0) {
        slope = std::exp(sum);
        sum = std::expm1(sum);
      }
      output[at] = sum;
      const double upstream = upstream_[at] * slope;
      others[bias_ + o] += upstream;
      if (!is_separable_) for_bare[at] = upstream;
      for_each_product([&](double value, double& gradient, int64_t w) {
        others[w] += upstream * value;
        gradient += upstream * weights_[w];
      });
    }
    Problem<T> inner = problem_;
    inner.upstream.assign(for_bare.begin(), for_bare.end());
    Results<double> results = reference(inner);
    results.output = output;
    results.kernel.insert(results.kernel.end(), others.begin(), others.end());
    for (size_t at = 0; at < for_roots.size(); ++at) results.nodes[at] += for_roots[at];
    return results;
  }

 private:
  static std::vector<T> waves(int64_t size, double frequency) {
    std::vector<T> values(size);
    for (int64_t i = 0; i < size; ++i) values[i] = T(std::sin(frequency * i + 1));
    return values;
  }

  const Problem<T>& problem_;
  Shape shape_;
  Activation activation_;
  bool is_separable_, is_diagonal_;
  // The root kernel, where the nodes are the targets. Then the bias, the pointwise
  // kernel and a spare value, so that an empty part has an address too.
  std::vector<T> weights_, upstream_;
  int64_t bias_, pointwise_;  // Where they start.
};

}  // namespace keras_gdl::tests

#endif  // KERAS_GDL_TESTS_WHOLE_LAYER_H_
