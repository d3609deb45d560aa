// Gives a plan op's last outputs again, for as long as its inputs stay the same.

#ifndef KERAS_GDL_TENSORFLOW_LAST_PLAN_H_
#define KERAS_GDL_TENSORFLOW_LAST_PLAN_H_

#include <mutex>
#include <vector>

#include "tensorflow/core/framework/op_kernel.h"

namespace keras_gdl {

class LastPlan {
 public:
  // The host can't read an input on the GPU, which must thus be the very same memory.
  bool recall(tensorflow::OpKernelContext* context) {
    const bool is_cpu = !context->device()->tensorflow_accelerator_device_info();
    const std::lock_guard<std::mutex> lock(mutex_);
    if (inputs_.empty()) return false;
    for (int index = 0; index < context->num_inputs(); ++index) {
      const tensorflow::Tensor &now = context->input(index), &then = inputs_[index];
      if (now.shape() != then.shape()) return false;
      if (now.data() == then.data()) continue;
      const bool is_readable =
          is_cpu || context->input_memory_type(index) == tensorflow::HOST_MEMORY;
      if (!is_readable || now.tensor_data() != then.tensor_data()) return false;
    }
    for (int index = 0; index < context->num_outputs(); ++index) {
      context->set_output(index, outputs_[index]);
    }
    return true;
  }

  void keep(tensorflow::OpKernelContext* context) {
    const std::lock_guard<std::mutex> lock(mutex_);
    inputs_.clear();
    outputs_.clear();
    for (int index = 0; index < context->num_inputs(); ++index) {
      inputs_.push_back(context->input(index));
    }
    for (int index = 0; index < context->num_outputs(); ++index) {
      outputs_.push_back(*context->mutable_output(index));
    }
  }

 private:
  std::mutex mutex_;
  // TensorFlow never writes to a tensor that is held here.
  std::vector<tensorflow::Tensor> inputs_, outputs_;
};

}  // namespace keras_gdl

#endif  // KERAS_GDL_TENSORFLOW_LAST_PLAN_H_
