// Gives a plan op's last outputs again, for as long as its inputs stay the same.
//
// An address doesn't prove that: a tensor may lie in NumPy's memory, which its owner
// can fill anew. So inputs on the host are copied and compared. Those on a GPU can't
// be, and keras_gdl/ops/spline/plan.py asks to remember them only if they are
// constants.

#ifndef KERAS_GDL_TENSORFLOW_LAST_PLAN_H_
#define KERAS_GDL_TENSORFLOW_LAST_PLAN_H_

#include <mutex>
#include <vector>

#include "tensorflow/core/framework/op_kernel.h"
#include "tensorflow/core/framework/tensor_util.h"

namespace keras_gdl {

// The edges, their coordinates and two counts. Further inputs follow from these.
constexpr int kGeometryInputs = 4;

class LastPlan {
 public:
  bool recall(tensorflow::OpKernelContext* context) {
    const std::lock_guard<std::mutex> lock(mutex_);
    if (inputs_.empty()) return false;
    for (int index = 0; index < kGeometryInputs; ++index) {
      const tensorflow::Tensor &now = context->input(index), &then = inputs_[index];
      if (now.shape() != then.shape()) return false;
      if (is_readable(context, index) && now.tensor_data() != then.tensor_data()) {
        return false;
      }
      if (!is_readable(context, index) && now.data() != then.data()) return false;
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
    for (int index = 0; index < kGeometryInputs; ++index) {
      const tensorflow::Tensor& input = context->input(index);
      inputs_.push_back(
          is_readable(context, index) ? tensorflow::tensor::DeepCopy(input) : input);
    }
    for (int index = 0; index < context->num_outputs(); ++index) {
      outputs_.push_back(*context->mutable_output(index));
    }
  }

 private:
  static bool is_readable(tensorflow::OpKernelContext* context, int index) {
    return !context->device()->tensorflow_accelerator_device_info() ||
           context->input_memory_type(index) == tensorflow::HOST_MEMORY;
  }

  std::mutex mutex_;
  std::vector<tensorflow::Tensor> inputs_, outputs_;
};

}  // namespace keras_gdl

#endif  // KERAS_GDL_TENSORFLOW_LAST_PLAN_H_
