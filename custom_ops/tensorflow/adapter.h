// What all ops need of TensorFlow: its way to report errors, and its threads.

#ifndef KERAS_GDL_TENSORFLOW_ADAPTER_H_
#define KERAS_GDL_TENSORFLOW_ADAPTER_H_

#include <stdexcept>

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

// The intra-op pool, and the calling thread.
inline cpu::Threads threads_of(tensorflow::OpKernelContext* context) {
  const auto* pool = context->device()->tensorflow_cpu_worker_threads();
  return {pool->num_threads, [pool](int workers, const std::function<void()>& work) {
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
          }};
}

}  // namespace keras_gdl

#endif  // KERAS_GDL_TENSORFLOW_ADAPTER_H_
