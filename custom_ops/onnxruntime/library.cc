// Registers a kernel for each function of docs/onnx-functions.md that has one.
//
// A function with a CPU kernel alone runs on the CPU in any session, and not its body
// on the GPU. So the convolution always has a kernel for the CUDA provider too, if only
// one that refuses.

#include <deque>

#include "custom_ops/cpu/operation.h"
#include "custom_ops/onnxruntime/spline_conv.h"

namespace keras_gdl::ort {
namespace {

// A file may hold this many functions of a kind: `Name`, `Name_1`, and so on.
constexpr int kNamesOfAKind = 64;

struct Function {
  std::string name;
  std::function<graph::Kernel(const Setup&)> make;
  Signature signature;
  const char* provider = "CPUExecutionProvider";
};

graph::Kernel refuse_cuda(const Setup&) {
  throw std::runtime_error(
      "This library of keras-gdl has CPU kernels only, and would move the convolutions "
      "of a CUDA session to the CPU. Register the one from `python -m keras_gdl build "
      "--onnxruntime --cuda`, or none, or ask for the CPUExecutionProvider alone.");
}

constexpr Type f32 = Type::kFloat32, f64 = Type::kFloat64, i64 = Type::kInt64;

// For floats of this type. There is no twin for float64 of an operation without floats.
std::optional<Function> function_of(const graph::Operation& operation, Type floats) {
  bool has_floats = false;
  const auto type_of = [&](const graph::Port& port) {
    has_floats |= port.element == graph::kFloat;
    return port.element == graph::kInt64     ? i64
           : port.element == graph::kFloat64 ? f64
           : port.element == graph::kFloat   ? floats
                                             : f32;
  };
  Signature signature;
  for (const graph::Port& input : operation.inputs) {
    signature.inputs.push_back(
        {input.name, type_of(input), input.presence == graph::kOptional});
  }
  for (const graph::Port& result : operation.results) {
    if (result.presence == graph::kForGradient) break;
    signature.outputs.push_back(type_of(result));
  }
  if (floats == f64 && !has_floats) return std::nullopt;
  return Function{operation.name + (floats == f64 ? "F64" : ""), operation.make,
                  signature};
}

std::vector<Function> list_functions() {
  constexpr bool optional = true, on_host = true;
  const Input edges{"edges", i64}, pseudo{"pseudo", f32};
  const Input sources{"num_sources", i64, !optional, on_host};
  const Input targets{"num_targets", i64, !optional, on_host};
  // All but the first two of a plan's tensors serve only the functions' bodies.
  const std::vector<Type> plan{i64, i64, i64, i64, i64, i64, i64, i64, f32, f32};
  std::vector<Input> convolution{{"nodes", f32},
                                 edges,
                                 pseudo,
                                 targets,
                                 {"kernel", f32},
                                 {"roots", f32, optional},
                                 {"root_kernel", f32, optional},
                                 {"bias", f32, optional}};
  for (size_t index = 0; index < plan.size(); ++index) {
    const char* name = index == 0 ? "plan" : index == 1 ? "label" : "";
    convolution.push_back({name, plan[index], optional});
  }
  convolution.push_back({"pointwise_kernel", f32, optional});
  const Signature planning{{edges, pseudo, sources, targets}, plan};
  const std::optional<CudaKernels> cuda = cuda_kernels();
  const char* const on_gpu = "CUDAExecutionProvider";
  std::vector<Function> functions{
      {"SplinePlan", spline_plan, planning},
      {"SplinePlan", cuda ? cuda->plan : refuse_cuda, planning, on_gpu},
      {"SplineConv", spline_conv, {convolution, {f32}}},
      {"SplineConv", cuda ? cuda->conv : refuse_cuda, {convolution, {f32}}, on_gpu}};
  for (const graph::Operation* operation : graph::operations()) {
    const graph::Serving serving = operation->serving;
    if (serving == graph::kNever || (cuda && serving == graph::kWithoutGpu)) continue;
    for (const Type floats : {f32, f64}) {
      if (auto function = function_of(*operation, floats))
        functions.push_back(*function);
    }
  }
  return functions;
}

// No exception may reach onnxruntime, which has a C++ runtime of its own.
template <typename Action>
OrtStatus* report_errors(const Action& action) {
  try {
    action();
    return nullptr;
  } catch (const std::invalid_argument& error) {
    return CreateStatus(kInvalidArgument, error.what());
  } catch (const std::bad_alloc&) {
    return CreateStatus(kFail, "A kernel of keras-gdl ran out of memory.");
  } catch (const std::exception& error) {
    return CreateStatus(kFail, error.what());
  }
}

struct Node {
  const Signature& signature;
  graph::Kernel kernel;
};

// A function under one of its names.
class Op : CustomOp {
 public:
  Op(const Function& function, std::string name)
      : CustomOp(callbacks()), function_(function), name_(std::move(name)) {}

  const OrtCustomOp* handle() const {
    return reinterpret_cast<const OrtCustomOp*>(static_cast<const CustomOp*>(this));
  }

 private:
  using Handle = const OrtCustomOp*;

  static const Op& of(Handle op) {
    return *static_cast<const Op*>(reinterpret_cast<const CustomOp*>(op));
  }
  static const Signature& signature(Handle op) { return of(op).function_.signature; }

  static CustomOp callbacks() {
    CustomOp table{};
    table.version = kCustomOpVersion;
    table.GetName = [](Handle op) { return of(op).name_.c_str(); };
    table.GetExecutionProviderType = [](Handle op) {
      return of(op).function_.provider;
    };
    table.GetInputTypeCount = [](Handle op) { return signature(op).inputs.size(); };
    table.GetInputType = [](Handle op, size_t index) {
      return element_type(signature(op).inputs[index].type);
    };
    table.GetInputCharacteristic = [](Handle op, size_t index) {
      return signature(op).inputs[index].is_optional ? kOptional : kRequired;
    };
    table.GetInputMemoryType = [](Handle op, size_t index) {
      return signature(op).inputs[index].is_on_host ? kHostInput : kDefaultMemory;
    };
    table.GetOutputTypeCount = [](Handle op) { return signature(op).outputs.size(); };
    table.GetOutputType = [](Handle op, size_t index) {
      return element_type(signature(op).outputs[index]);
    };
    table.GetOutputCharacteristic = [](Handle, size_t) { return kRequired; };
    table.CreateKernelV2 = [](Handle op, const OrtApi*, Info info, void** node) {
      return report_errors([&] {
        *node =
            new Node{signature(op), of(op).function_.make(Setup(signature(op), info))};
      });
    };
    table.KernelComputeV2 = [](void* pointer, OrtKernelContext* context) {
      return report_errors([&] {
        const Node& node = *static_cast<const Node*>(pointer);
        Run run(node.signature, context);
        node.kernel(run);
      });
    };
    table.KernelDestroy = [](void* node) { delete static_cast<Node*>(node); };
    return table;
  }

  const Function& function_;
  std::string name_;
};

// Serves all sessions. It is never freed, as one may still run while the process ends.
struct Domain {
  Domain() {
    check(CreateCustomOpDomain("keras_gdl", &handle));
    for (const Function& function : functions) {
      for (int number = 0; number < kNamesOfAKind; ++number) {
        const std::string suffix = number ? "_" + std::to_string(number) : "";
        const Op& op = ops.emplace_back(function, function.name + suffix);
        check(CustomOpDomain_Add(handle, op.handle()));
      }
    }
  }

  const std::vector<Function> functions = list_functions();
  std::deque<Op> ops;
  OrtCustomOpDomain* handle;
};

}  // namespace

extern "C" __attribute__((visibility("default"))) OrtStatus* RegisterCustomOps(
    OrtSessionOptions* options, const ApiBase* base) {
  const OrtApi* table = base->GetApi(kApiVersion);
  api = table ? table : base->GetApi(1);
  if (!table) return CreateStatus(kFail, "keras-gdl needs onnxruntime 1.21 or newer.");
  return report_errors([&] {
    static const Domain* const domain = new Domain;
    check(AddCustomOpDomain(options, domain->handle));
  });
}

}  // namespace keras_gdl::ort
