// Spreads numbered jobs over threads.

#ifndef KERAS_GDL_CPU_JOBS_H_
#define KERAS_GDL_CPU_JOBS_H_

#include <algorithm>
#include <atomic>
#include <cstdint>
#include <exception>
#include <mutex>

#include "custom_ops/cpu/threads.h"

namespace keras_gdl::cpu {

// Each thread calls `make_worker()` once, then `worker(job)` for the jobs that it
// claims, in ascending order. What either throws is thrown here.
template <typename MakeWorker>
void run_jobs(const Threads& threads, int64_t jobs, const MakeWorker& make_worker) {
  std::atomic<int64_t> next{0};
  std::mutex mutex;
  std::exception_ptr failure;
  const auto work = [&] {
    if (next >= jobs) return;
    try {
      auto worker = make_worker();
      for (int64_t job = next++; job < jobs; job = next++) {
        worker(job);
        if (threads.after_job && !threads.after_job()) break;
      }
    } catch (...) {
      const std::lock_guard<std::mutex> lock(mutex);
      failure = std::current_exception();
    }
  };
  threads.run(int(std::clamp<int64_t>(jobs, 1, threads.count)), work);
  if (failure) std::rethrow_exception(failure);
}

// Fills an array, unless it is null.
template <typename T>
void fill(const Threads& threads, T* values, int64_t size, T value) {
  constexpr int64_t kChunk = 1 << 18;
  if (!values) return;
  run_jobs(threads, (size + kChunk - 1) / kChunk, [&] {
    return [&](int64_t job) {
      std::fill_n(values + job * kChunk, std::min(kChunk, size - job * kChunk), value);
    };
  });
}

}  // namespace keras_gdl::cpu

#endif  // KERAS_GDL_CPU_JOBS_H_
