// Spreads numbered jobs over threads, and orders their writes to shared sums.

#ifndef KERAS_GDL_CPU_JOBS_H_
#define KERAS_GDL_CPU_JOBS_H_

#include <algorithm>
#include <atomic>
#include <condition_variable>
#include <cstdint>
#include <exception>
#include <mutex>
#include <vector>

#include "custom_ops/cpu/threads.h"

namespace keras_gdl::cpu {

// Each thread calls `make_worker()` once, then `worker(job)` for the jobs that it
// claims, in ascending order. Only `make_worker` may throw: a job that failed would
// leave others waiting for its turn.
template <typename MakeWorker>
void run_jobs(const Threads& threads, int64_t jobs, const MakeWorker& make_worker) {
  std::atomic<int64_t> next{0};
  std::mutex mutex;
  std::exception_ptr failure;
  const auto work = [&] {
    if (next >= jobs) return;
    try {
      auto worker = make_worker();
      for (int64_t job = next++; job < jobs; job = next++) worker(job);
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

// Floating-point sums depend on their order, so jobs that add to the same memory form
// a queue and take turns. Positions in a queue must ascend with the job numbers; then
// a job only waits for one that is already running.
class Turns {
 public:
  explicit Turns(int queues) : next_(queues, 0) {}

  template <typename Action>
  void take(int queue, int64_t position, const Action& action) {
    std::unique_lock<std::mutex> lock(mutex_);
    advanced_.wait(lock, [&] { return next_[queue] == position; });
    lock.unlock();
    action();
    lock.lock();
    ++next_[queue];
    advanced_.notify_all();
  }

 private:
  std::vector<int64_t> next_;
  std::mutex mutex_;
  std::condition_variable advanced_;
};

}  // namespace keras_gdl::cpu

#endif  // KERAS_GDL_CPU_JOBS_H_
