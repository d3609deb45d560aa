// How a framework lends its threads and its memory to the kernels.

#ifndef KERAS_GDL_CPU_THREADS_H_
#define KERAS_GDL_CPU_THREADS_H_

#include <cstdint>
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
  // If it is set, it gives the calling thread bytes that start on a cache line and last
  // until the call ends. A framework's pool spares their page faults.
  std::function<void*(int64_t bytes)> lend = nullptr;
};

}  // namespace keras_gdl::cpu

#endif  // KERAS_GDL_CPU_THREADS_H_
