// Solves a test problem with the CPU kernels.

#ifndef KERAS_GDL_TESTS_ON_CPU_H_
#define KERAS_GDL_TESTS_ON_CPU_H_

#include <thread>
#include <vector>

#include "custom_ops/cpu/spline_conv.h"
#include "custom_ops/tests/problems.h"

namespace keras_gdl::tests {

// The kernels cut their work for `count` threads, of which at most three are real.
inline cpu::Threads threads_for(int count) {
  return {count, [](int workers, const std::function<void()>& work) {
            std::vector<std::thread> others;
            for (int i = 1; i < std::min(workers, 3); ++i) others.emplace_back(work);
            work();
            for (std::thread& thread : others) thread.join();
          }};
}

// Under max aggregation, the backward pass follows `given_winners` if there are any.
template <typename T>
Results<T> solve_on_cpu(const Problem<T>& problem, int thread_count,
                        const int32_t* given_winners = nullptr) {
  const cpu::Threads threads = threads_for(thread_count);
  Results<T> results(problem.shape);
  int32_t* winners = results.winners.empty() ? nullptr : results.winners.data();
  cpu::forward<T>(problem.convolution(), {}, {results.output.data(), winners}, threads);
  cpu::backward<T>(problem.convolution(), {},
                   {problem.upstream.data(), given_winners ? given_winners : winners,
                    results.nodes.data(), results.pseudo.data(), results.kernel.data()},
                   threads);
  return results;
}

}  // namespace keras_gdl::tests

#endif  // KERAS_GDL_TESTS_ON_CPU_H_
