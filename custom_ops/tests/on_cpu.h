// Solves a test problem with the CPU kernels.

#ifndef KERAS_GDL_TESTS_ON_CPU_H_
#define KERAS_GDL_TESTS_ON_CPU_H_

#include <thread>
#include <vector>

#include "custom_ops/cpu/spline_conv.h"
#include "custom_ops/tests/problems.h"

namespace keras_gdl::tests {

// Under max aggregation, the backward pass follows `given_winners` if there are any.
template <typename T>
Results<T> solve_on_cpu(const Problem<T>& problem, int thread_count,
                        const int32_t* given_winners = nullptr) {
  const cpu::Threads threads{thread_count,
                             [](int workers, const std::function<void()>& work) {
                               std::vector<std::thread> running;
                               for (int worker = 0; worker < workers; ++worker)
                                 running.emplace_back(work);
                               for (std::thread& thread : running) thread.join();
                             }};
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
