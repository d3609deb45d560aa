// Comparisons that report what differs, and count the failures.

#ifndef KERAS_GDL_TESTS_CHECKS_H_
#define KERAS_GDL_TESTS_CHECKS_H_

#include <cmath>
#include <cstdio>
#include <cstring>
#include <string>

#include "custom_ops/tests/problems.h"

namespace keras_gdl::tests {

class Checks {
 public:
  void expect(bool condition, const std::string& what) {
    ++count_;
    if (condition) return;
    ++failures_;
    std::printf("FAILED: %s\n", what.c_str());
  }

  // Gradients are compared only where the inputs are finite, as nothing else is
  // promised of them.
  template <typename T, typename U>
  void expect_close(const Results<T>& actual, const Results<U>& expected,
                    const std::string& what,
                    double tolerance = sizeof(T) == 4 ? 1e-4 : 1e-11) {
    expect_close(actual.output, expected.output, what + ": output", tolerance);
    for (const U value : expected.output) {
      if (std::isnan(value)) return;
    }
    expect_close(actual.nodes, expected.nodes, what + ": nodes' gradient", tolerance);
    expect_close(actual.pseudo, expected.pseudo, what + ": pseudo's gradient",
                 tolerance);
    expect_close(actual.kernel, expected.kernel, what + ": kernel's gradient",
                 tolerance);
  }

  // The largest error of each array must be at most twice that of `plain`.
  void expect_within_twice(const Results<float>& actual, const Results<double>& plain,
                           const Results<float>& right, const std::string& what) {
    const auto compare = [&](const auto& ours, const auto& theirs, const auto& values,
                             const char* name) {
      const double ratio = largest_error(ours, values) / largest_error(theirs, values);
      expect(ratio <= 2, what + ": " + name + " has " + std::to_string(ratio) +
                             " times the plain error");
      worst_ratio_ = std::fmax(worst_ratio_, ratio);
    };
    compare(actual.output, plain.output, right.output, "the output");
    compare(actual.nodes, plain.nodes, right.nodes, "the nodes' gradient");
    compare(actual.pseudo, plain.pseudo, right.pseudo, "pseudo's gradient");
    compare(actual.kernel, plain.kernel, right.kernel, "the kernel's gradient");
  }

  // Rounding decides near ties, so this share of the winners may be others.
  void expect_most_winners(const Results<float>& actual, const Results<float>& expected,
                           double share, const std::string& what) {
    size_t others = 0;
    for (size_t i = 0; i < actual.winners.size(); ++i) {
      others += actual.winners[i] != expected.winners[i];
    }
    expect(others <= share * actual.winners.size(), what + ": the winners");
  }

  template <typename T>
  void expect_same_bits(const Results<T>& a, const Results<T>& b,
                        const std::string& what) {
    const auto same = [](const std::vector<T>& x, const std::vector<T>& y) {
      return x.empty() || std::memcmp(x.data(), y.data(), x.size() * sizeof(T)) == 0;
    };
    expect(same(a.output, b.output) && same(a.nodes, b.nodes) &&
               same(a.pseudo, b.pseudo) && same(a.kernel, b.kernel) &&
               a.winners == b.winners,
           what + ": the same bits");
  }

  // `solve` must refuse an edge past either end of either side, and name it.
  template <typename Solve>
  void expect_bad_edges_refused(const Solve& solve) {
    const Recipe recipe{"", {{1, 1, {3}, {}}, Aggregation::kMean, 1, 5, 4, 600, 2, 2}};
    for (const int64_t index : {int64_t(-1), int64_t(5), int64_t(1) << 32}) {
      for (const Side side : {kSource, kTarget}) {
        Problem<float> problem = make_problem<float>(recipe, 0);
        problem.edges[2 * 300 + side] = problem.edges[2 * 599 + side] = index;
        const std::string wanted = std::string("Edge 300 has ") +
                                   (side == kSource ? "source " : "target ") +
                                   std::to_string(index);
        std::string message;
        try {
          solve(problem);
        } catch (const std::invalid_argument& error) {
          message = error.what();
        }
        expect(message.rfind(wanted, 0) == 0, "the error '" + wanted + "'");
      }
    }
  }

  int exit_status() const {
    std::printf("%d of %d checks passed\n", count_ - failures_, count_);
    if (worst_ratio_) std::printf("At most %.2f times the plain error\n", worst_ratio_);
    return failures_ != 0;
  }

 private:
  template <typename T>
  static double largest_error(const std::vector<T>& actual,
                              const std::vector<float>& expected) {
    double largest = 0;
    for (size_t i = 0; i < expected.size(); ++i) {
      if (std::isnan(actual[i])) return NAN;
      largest = std::fmax(largest, std::fabs(actual[i] - expected[i]));
    }
    return largest;
  }

  template <typename T, typename U>
  void expect_close(const std::vector<T>& actual, const std::vector<U>& expected,
                    const std::string& what, double share) {
    double largest = 1;
    for (const U value : expected) largest = std::fmax(largest, std::fabs(value));
    const double tolerance = share * largest;
    for (size_t i = 0; i < expected.size(); ++i) {
      if (std::fabs(actual[i] - expected[i]) <= tolerance) continue;
      if (std::isnan(actual[i]) && std::isnan(expected[i])) continue;
      return expect(false, what + " [" + std::to_string(i) + "] is " +
                               std::to_string(actual[i]) + ", not " +
                               std::to_string(expected[i]));
    }
    expect(true, what);
  }

  int count_ = 0;
  int failures_ = 0;
  double worst_ratio_ = 0;
};

}  // namespace keras_gdl::tests

#endif  // KERAS_GDL_TESTS_CHECKS_H_
