// A node of an onnxruntime graph, as the kernels see it.

#ifndef KERAS_GDL_ONNXRUNTIME_NODE_H_
#define KERAS_GDL_ONNXRUNTIME_NODE_H_

#include "custom_ops/cpu/call.h"
#include "custom_ops/onnxruntime/c_api.h"

namespace keras_gdl::ort {

using graph::Array;
using graph::Sizes;
using graph::Type;

struct Input {
  const char* name;
  Type type;
  bool is_optional = false;
  bool is_on_host = false;  // Whichever provider runs the node.
};

struct Signature {
  std::vector<Input> inputs;
  std::vector<Type> outputs;

  size_t place_of(const char* input) const;
};

// Throws std::runtime_error for an error of onnxruntime's.
void check(OrtStatus* status);

int element_type(Type type);

// What is known when the session is made.
class Setup final : public graph::Attributes {
 public:
  Setup(const Signature& signature, Info info) : signature_(signature), info_(info) {}

  int64_t integer(const char* name) const override;
  int64_t later_integer(const char* name) const override;
  double real(const char* name) const override;
  Sizes integers(const char* name) const override;
  std::string text(const char* name) const override;

  // Whether the input is stored in the file, and no feed can replace it.
  bool is_constant(const char* name) const;

  Info info() const { return info_; }

 private:
  const Signature& signature_;
  Info info_;
};

// One run of the node, on the session's threads.
class Run final : public graph::Call {
 public:
  Run(const Signature& signature, OrtKernelContext* context);

  std::optional<Array> find(const char* name) const override;
  const cpu::Threads& threads() const override { return threads_; }
  bool is_served() const override { return true; }
  int outputs() const override;
  Type output_type(int index) const override { return signature_.outputs.at(index); }
  Context context() const { return context_; }

 private:
  void* allocate(int index, const Sizes& shape) override;

  const Signature& signature_;
  OrtKernelContext* context_;
  cpu::Threads threads_;
};

}  // namespace keras_gdl::ort

#endif  // KERAS_GDL_ONNXRUNTIME_NODE_H_
