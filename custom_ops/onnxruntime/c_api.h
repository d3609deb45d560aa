// The part of onnxruntime's C interface that we use, as of its version 18.
//
// Its wheels ship no header. The interface is a table of functions that only ever
// grows, so each stands here by its place. Enums are ints.
// tests/onnxruntime_header_test.cc holds all of this against the official header.

#ifndef KERAS_GDL_ONNXRUNTIME_C_API_H_
#define KERAS_GDL_ONNXRUNTIME_C_API_H_

#include <atomic>
#include <cstddef>
#include <cstdint>

struct OrtAllocator;
struct OrtApi;
struct OrtCustomOp;
struct OrtCustomOpDomain;
struct OrtKernelContext;
struct OrtKernelInfo;
struct OrtMemoryInfo;
struct OrtSessionOptions;
struct OrtStatus;
struct OrtTensorTypeAndShapeInfo;
struct OrtValue;

namespace keras_gdl::ort {

constexpr uint32_t kApiVersion = 18, kCustomOpVersion = 17;
constexpr int kFail = 1, kInvalidArgument = 2;
constexpr int kFloat = 1, kInt64 = 7, kDouble = 11;
constexpr int kRequired = 0, kOptional = 1;
constexpr int kDefaultMemory = 0, kHostInput = -2;
// The CUDA provider's options. Their values come in the place of a pointer.
constexpr int kCudaResourceVersion = 3, kDeviceId = 10004, kUseTf32 = 10011;

struct ApiBase {
  const OrtApi* (*GetApi)(uint32_t version);
};

// Those that stay null are for features that we don't use.
struct CustomOp {
  uint32_t version;
  void* CreateKernel;
  const char* (*GetName)(const OrtCustomOp*);
  const char* (*GetExecutionProviderType)(const OrtCustomOp*);
  int (*GetInputType)(const OrtCustomOp*, size_t);
  size_t (*GetInputTypeCount)(const OrtCustomOp*);
  int (*GetOutputType)(const OrtCustomOp*, size_t);
  size_t (*GetOutputTypeCount)(const OrtCustomOp*);
  void* KernelCompute;
  void (*KernelDestroy)(void*);
  int (*GetInputCharacteristic)(const OrtCustomOp*, size_t);
  int (*GetOutputCharacteristic)(const OrtCustomOp*, size_t);
  int (*GetInputMemoryType)(const OrtCustomOp*, size_t);
  void* variadic[4];
  OrtStatus* (*CreateKernelV2)(const OrtCustomOp*, const OrtApi*, const OrtKernelInfo*,
                               void**);
  OrtStatus* (*KernelComputeV2)(void*, OrtKernelContext*);
  void* InferOutputShapeFn;
  void* GetStartVersion;
  void* GetEndVersion;
};

// Set when the library is registered.
inline std::atomic<const OrtApi*> api;

template <int Place, typename Signature>
struct Entry;

template <int Place, typename Result, typename... Arguments>
struct Entry<Place, Result(Arguments...)> {
  static constexpr int kPlace = Place;
  using Pointer = Result (*)(Arguments...);

  Result operator()(Arguments... arguments) const {
    return reinterpret_cast<const Pointer*>(api.load())[Place](arguments...);
  }
};

// Returns null, or an error that the caller owns.
template <int Place, typename... Arguments>
using Fallible = Entry<Place, OrtStatus*(Arguments...)>;

using Info = const OrtKernelInfo*;
using Context = const OrtKernelContext*;
using Layout = const OrtTensorTypeAndShapeInfo*;

constexpr Fallible<0, int, const char*> CreateStatus;
constexpr Entry<2, const char*(const OrtStatus*)> GetErrorMessage;
constexpr Fallible<26, const char*, OrtCustomOpDomain**> CreateCustomOpDomain;
constexpr Fallible<27, OrtCustomOpDomain*, const OrtCustomOp*> CustomOpDomain_Add;
constexpr Fallible<28, OrtSessionOptions*, OrtCustomOpDomain*> AddCustomOpDomain;
constexpr Fallible<51, OrtValue*, void**> GetTensorMutableData;
constexpr Fallible<60, Layout, int*> GetTensorElementType;
constexpr Fallible<61, Layout, size_t*> GetDimensionsCount;
constexpr Fallible<62, Layout, int64_t*, size_t> GetDimensions;
constexpr Fallible<65, const OrtValue*, OrtTensorTypeAndShapeInfo**>
    GetTensorTypeAndShape;
constexpr Fallible<76, OrtAllocator*, void*> AllocatorFree;
constexpr Fallible<77, const OrtAllocator*, const OrtMemoryInfo**> AllocatorGetInfo;
constexpr Fallible<85, Info, const char*, float*> KernelInfoGetAttribute_float;
constexpr Fallible<86, Info, const char*, int64_t*> KernelInfoGetAttribute_int64;
constexpr Fallible<87, Info, const char*, char*, size_t*> KernelInfoGetAttribute_string;
constexpr Fallible<88, Context, size_t*> KernelContext_GetInputCount;
constexpr Fallible<89, Context, size_t*> KernelContext_GetOutputCount;
constexpr Fallible<90, Context, size_t, const OrtValue**> KernelContext_GetInput;
constexpr Fallible<91, OrtKernelContext*, size_t, const int64_t*, size_t, OrtValue**>
    KernelContext_GetOutput;
constexpr Entry<93, void(OrtStatus*)> ReleaseStatus;
constexpr Entry<99, void(OrtTensorTypeAndShapeInfo*)> ReleaseTensorTypeAndShapeInfo;
constexpr Entry<132, void(OrtAllocator*)> ReleaseAllocator;
constexpr Fallible<163, Info, const char*, int64_t*, size_t*>
    KernelInfoGetAttributeArray_int64;
constexpr Fallible<193, Context, void**> KernelContext_GetGPUComputeStream;
constexpr Fallible<230, Info, size_t*> KernelInfo_GetInputCount;
constexpr Fallible<249, Info, size_t, int*, const OrtValue**>
    KernelInfoGetConstantInput_tensor;
constexpr Fallible<265, Context, int, int, void**> KernelContext_GetResource;
constexpr Fallible<274, Context, void (*)(void*, size_t), size_t, size_t, void*>
    KernelContext_ParallelFor;
constexpr Fallible<277, Context, const OrtMemoryInfo*, size_t, void**>
    KernelContext_GetScratchBuffer;
constexpr Fallible<278, Info, int, OrtAllocator**> KernelInfoGetAllocator;

}  // namespace keras_gdl::ort

#endif  // KERAS_GDL_ONNXRUNTIME_C_API_H_
