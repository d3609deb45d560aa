// What all ops need of TensorFlow: its way to report errors, and its threads.

#ifndef KERAS_GDL_TENSORFLOW_ADAPTER_H_
#define KERAS_GDL_TENSORFLOW_ADAPTER_H_

#include <stdexcept>
#include <vector>

#include "absl/synchronization/blocking_counter.h"
#include "custom_ops/cpu/threads.h"
#include "tensorflow/core/framework/op_kernel.h"
#include "tensorflow/core/platform/denormal.h"
#include "tensorflow/core/platform/threadpool.h"

namespace keras_gdl {

// Carries TensorFlow's own errors through code that reports by exceptions.
struct StatusError {
  absl::Status status;
};

inline void throw_if_error(const absl::Status& status) {
  if (!status.ok()) throw StatusError{status};
}

// No exception may reach TensorFlow, which would abort.
template <typename Context, typename Action>
void report_errors(Context* context, const Action& action) {
  try {
    action();
  } catch (const StatusError& error) {
    context->SetStatus(error.status);
  } catch (const std::invalid_argument& error) {
    context->SetStatus(absl::InvalidArgumentError(error.what()));
  } catch (const std::bad_alloc&) {
    context->SetStatus(absl::ResourceExhaustedError("The op ran out of memory."));
  } catch (const std::exception& error) {
    context->SetStatus(absl::InternalError(error.what()));
  }
}

// A function that allocates bytes on the op's device. They are freed with it.
inline auto scratch_of(tensorflow::OpKernelContext* context) {
  return [context, kept = std::vector<tensorflow::Tensor>()](int64_t bytes) mutable {
    throw_if_error(context->allocate_temp(
        tensorflow::DT_INT8, tensorflow::TensorShape({bytes}), &kept.emplace_back()));
    return kept.back().data();
  };
}

// The intra-op pool, and the calling thread.
inline cpu::Threads threads_of(tensorflow::OpKernelContext* context) {
  const auto* pool = context->device()->tensorflow_cpu_worker_threads();
  const auto run = [pool](int workers, const std::function<void()>& work) {
    absl::BlockingCounter running(workers - 1);
    for (int worker = 1; worker < workers; ++worker) {
      pool->workers->Schedule([&] {
        work();
        running.DecrementCount();
      });
    }
    // The pool's threads flush denormals. This one must round as they do.
    const tensorflow::port::ScopedFlushDenormal flush;
    work();
    running.Wait();
  };
  return {pool->num_threads, run, nullptr, scratch_of(context)};
}

}  // namespace keras_gdl

#endif  // KERAS_GDL_TENSORFLOW_ADAPTER_H_
