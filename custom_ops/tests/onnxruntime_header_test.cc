// Compiles only if onnxruntime/c_api.h agrees with onnxruntime's own header.

#include <core/providers/cuda/cuda_resource.h>
#include <onnxruntime_c_api.h>

#include <type_traits>

#include "custom_ops/onnxruntime/c_api.h"

namespace keras_gdl::ort {

// A type with ints for its enums, and without noexcept.
template <typename T>
struct Plain {
  static_assert(!std::is_enum_v<T> ||
                sizeof(std::conditional_t<std::is_enum_v<T>, T, int>) == sizeof(int));
  using Type = std::conditional_t<std::is_enum_v<T>, int, T>;
};
template <typename T>
struct Plain<T*> {
  using Type = typename Plain<T>::Type*;
};
template <typename Result, bool kNoexcept, typename... Arguments>
struct Plain<Result(Arguments...) noexcept(kNoexcept)> {
  using Type = typename Plain<Result>::Type(typename Plain<Arguments>::Type...);
};

template <typename Theirs, typename Ours>
constexpr bool kAgree = std::is_same_v<typename Plain<Theirs>::Type, Ours>;

#define ENTRY(name)                                                     \
  static_assert(offsetof(OrtApi, name) == name.kPlace * sizeof(void*)); \
  static_assert(kAgree<decltype(OrtApi::name), decltype(name)::Pointer>)

#define PLACE(name) \
  static_assert(offsetof(OrtCustomOp, name) == offsetof(CustomOp, name))

#define FIELD(name) \
  PLACE(name);      \
  static_assert(kAgree<decltype(OrtCustomOp::name), decltype(CustomOp::name)>)

ENTRY(CreateStatus);
ENTRY(GetErrorMessage);
ENTRY(CreateCustomOpDomain);
ENTRY(CustomOpDomain_Add);
ENTRY(AddCustomOpDomain);
ENTRY(GetTensorMutableData);
ENTRY(GetTensorElementType);
ENTRY(GetDimensionsCount);
ENTRY(GetDimensions);
ENTRY(GetTensorTypeAndShape);
ENTRY(KernelInfoGetAttribute_float);
ENTRY(KernelInfoGetAttribute_int64);
ENTRY(KernelInfoGetAttribute_string);
ENTRY(KernelContext_GetInputCount);
ENTRY(KernelContext_GetOutputCount);
ENTRY(KernelContext_GetInput);
ENTRY(KernelContext_GetOutput);
ENTRY(ReleaseStatus);
ENTRY(ReleaseTensorTypeAndShapeInfo);
ENTRY(KernelInfoGetAttributeArray_int64);
ENTRY(KernelInfo_GetInputCount);
ENTRY(KernelInfoGetConstantInput_tensor);
ENTRY(KernelContext_ParallelFor);
ENTRY(AllocatorFree);
ENTRY(AllocatorGetInfo);
ENTRY(ReleaseAllocator);
ENTRY(KernelContext_GetGPUComputeStream);
ENTRY(KernelContext_GetResource);
ENTRY(KernelContext_GetScratchBuffer);
ENTRY(KernelInfoGetAllocator);

FIELD(version);
FIELD(GetName);
FIELD(GetExecutionProviderType);
FIELD(GetInputType);
FIELD(GetInputTypeCount);
FIELD(GetOutputType);
FIELD(GetOutputTypeCount);
FIELD(KernelDestroy);
FIELD(GetInputCharacteristic);
FIELD(GetOutputCharacteristic);
FIELD(GetInputMemoryType);
FIELD(CreateKernelV2);
FIELD(KernelComputeV2);
PLACE(InferOutputShapeFn);
PLACE(GetEndVersion);
// Version 18 begins here.
static_assert(offsetof(OrtCustomOp, GetMayInplace) == sizeof(CustomOp));

static_assert(offsetof(OrtApiBase, GetApi) == 0);
static_assert(kAgree<decltype(OrtApiBase::GetApi), decltype(ApiBase::GetApi)>);
static_assert(kFail == ORT_FAIL && kInvalidArgument == ORT_INVALID_ARGUMENT);
static_assert(kFloat == ONNX_TENSOR_ELEMENT_DATA_TYPE_FLOAT);
static_assert(kDouble == ONNX_TENSOR_ELEMENT_DATA_TYPE_DOUBLE);
static_assert(kInt64 == ONNX_TENSOR_ELEMENT_DATA_TYPE_INT64);
static_assert(kRequired == INPUT_OUTPUT_REQUIRED && kOptional == INPUT_OUTPUT_OPTIONAL);
static_assert(kDefaultMemory == OrtMemTypeDefault && kHostInput == OrtMemTypeCPUInput);
static_assert(kCudaResourceVersion == ORT_CUDA_RESOURCE_VERSION);
static_assert(kDeviceId == device_id_t && kUseTf32 == use_tf32_t);

}  // namespace keras_gdl::ort
