// How a framework lends its threads to the kernels.

#ifndef KERAS_GDL_CPU_THREADS_H_
#define KERAS_GDL_CPU_THREADS_H_

#include <functional>

namespace keras_gdl::cpu {

// The caller's threads.
struct Threads {
  int count;
  // Calls `work` once on each of `workers` <= `count` threads, and waits for them.
  std::function<void(int workers, const std::function<void()>& work)> run;
  // For the benchmark that simulates many cores. If it is set, a thread calls it after
  // each job, and leaves the remaining jobs to others when it returns false.
  bool (*after_job)() = nullptr;
};

}  // namespace keras_gdl::cpu

#endif  // KERAS_GDL_CPU_THREADS_H_
