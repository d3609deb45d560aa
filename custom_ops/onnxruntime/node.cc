#include "custom_ops/onnxruntime/node.h"

#include <algorithm>
#include <cstring>
#include <memory>
#include <thread>

namespace keras_gdl::ort {
namespace {

using graph::require;

void* data_of(const OrtValue* value) {
  void* data;
  check(GetTensorMutableData(const_cast<OrtValue*>(value), &data));
  return data;
}

Array array_of(const char* name, const OrtValue* value) {
  OrtTensorTypeAndShapeInfo* layout;
  check(GetTensorTypeAndShape(value, &layout));
  const std::unique_ptr<OrtTensorTypeAndShapeInfo,
                        decltype(ReleaseTensorTypeAndShapeInfo)>
      owner(layout);
  int element;
  size_t rank;
  check(GetTensorElementType(layout, &element));
  check(GetDimensionsCount(layout, &rank));
  Sizes shape(rank);
  check(GetDimensions(layout, shape.data(), rank));
  const Type type = element == kFloat    ? Type::kFloat32
                    : element == kDouble ? Type::kFloat64
                    : element == kInt64  ? Type::kInt64
                                         : Type::kOther;
  return {name, type, std::move(shape), data_of(value)};
}

void check_attribute(OrtStatus* status, const char* name, const char* kind) {
  if (!status) return;
  ReleaseStatus(status);
  require(false, "The attribute `{}` is missing, or is not {}.", name, kind);
}

// The session doesn't say how many threads it has. With fewer than this, some take
// several workers' turns, and find no job left.
int most_threads() {
  static const int count = std::max(1u, std::thread::hardware_concurrency());
  return count;
}

}  // namespace

size_t Signature::place_of(const char* name) const {
  const auto is_named = [&](const Input& input) {
    return !std::strcmp(input.name, name);
  };
  return std::find_if(inputs.begin(), inputs.end(), is_named) - inputs.begin();
}

void check(OrtStatus* status) {
  if (!status) return;
  const std::unique_ptr<OrtStatus, decltype(ReleaseStatus)> owner(status);
  throw std::runtime_error(GetErrorMessage(status));
}

int element_type(Type type) {
  return type == Type::kFloat32 ? kFloat : type == Type::kFloat64 ? kDouble : kInt64;
}

int64_t Setup::integer(const char* name) const {
  int64_t value;
  check_attribute(KernelInfoGetAttribute_int64(info_, name, &value), name,
                  "an integer");
  return value;
}

int64_t Setup::later_integer(const char* name) const {
  int64_t value = 0;
  if (OrtStatus* missing = KernelInfoGetAttribute_int64(info_, name, &value)) {
    ReleaseStatus(missing);
  }
  return value;
}

double Setup::real(const char* name) const {
  float value;
  check_attribute(KernelInfoGetAttribute_float(info_, name, &value), name, "a float");
  return value;
}

Sizes Setup::integers(const char* name) const {
  size_t size = 0;
  check_attribute(KernelInfoGetAttributeArray_int64(info_, name, nullptr, &size), name,
                  "a list of integers");
  Sizes values(size);
  check(KernelInfoGetAttributeArray_int64(info_, name, values.data(), &size));
  return values;
}

std::string Setup::text(const char* name) const {
  size_t size = 0;  // With the final zero.
  check_attribute(KernelInfoGetAttribute_string(info_, name, nullptr, &size), name,
                  "a string");
  std::string value(size, '\0');
  check(KernelInfoGetAttribute_string(info_, name, value.data(), &size));
  value.pop_back();
  return value;
}

bool Setup::is_constant(const char* name) const {
  size_t given;
  check(KernelInfo_GetInputCount(info_, &given));
  const size_t place = signature_.place_of(name);
  int is_constant = 0;
  const OrtValue* value = nullptr;
  if (place < given) {
    check(KernelInfoGetConstantInput_tensor(info_, place, &is_constant, &value));
  }
  return is_constant;
}

Run::Run(const Signature& signature, OrtKernelContext* context)
    : signature_(signature), context_(context) {
  using Work = std::function<void()>;
  threads_ = {most_threads(), [context](int workers, const Work& work) {
                const auto turn = [](void* work, size_t) {
                  (*static_cast<Work*>(work))();
                };
                check(KernelContext_ParallelFor(context, turn, workers, 0,
                                                const_cast<Work*>(&work)));
              }};
}

std::optional<Array> Run::find(const char* name) const {
  size_t given;
  check(KernelContext_GetInputCount(context_, &given));
  const size_t place = signature_.place_of(name);
  const OrtValue* value = nullptr;
  if (place < given) check(KernelContext_GetInput(context_, place, &value));
  return value ? std::optional(array_of(name, value)) : std::nullopt;
}

int Run::outputs() const {
  size_t count;
  check(KernelContext_GetOutputCount(context_, &count));
  return int(count);
}

void* Run::allocate(int index, const Sizes& shape) {
  OrtValue* value = nullptr;
  if (index < outputs()) {
    check(KernelContext_GetOutput(context_, index, shape.data(), shape.size(), &value));
  }
  require(value != nullptr, "The node must have a result {}.", index);
  return data_of(value);
}

}  // namespace keras_gdl::ort
