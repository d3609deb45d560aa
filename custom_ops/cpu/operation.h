// Declares an operation to every framework. The adapters register whatever is declared.
//
// The function of the same name in keras_gdl/ops defines its result. Its kernel checks
// its own inputs, and gives the same bits for any number of threads.

#ifndef KERAS_GDL_CPU_OPERATION_H_
#define KERAS_GDL_CPU_OPERATION_H_

#include "custom_ops/cpu/call.h"

namespace keras_gdl::graph {

enum Element {
  kInt64,
  kFloat64,
  kFloat,        // float32 or float64, the same throughout a call.
  kChosenFloat,  // For a result: as the caller's `dtype` says, and float32 in ONNX.
};

enum Presence {
  kRequired,
  kOptional,     // For an input.
  kForGradient,  // For a last result, which an ONNX function lacks.
};

struct Port {
  const char* name;
  Element element;
  // One sign for each axis, after a `*` for any number of them, or "..." for any shape.
  // A result's letter or `*` stands for what it does in an input, and a digit for
  // itself. This only tells a trace the static shapes: it checks nothing.
  std::string axes;
  Presence presence = kRequired;
};

struct Attribute {
  const char* name;
  enum { kInteger, kReal, kText } kind;
};

// Where onnxruntime runs the kernel in place of the body of an ONNX function.
enum Serving {
  kWithoutGpu,  // The body keeps a GPU's data there.
  kAlways,      // For a search, which takes quadratic time in standard operators.
  kNever,       // No file has such a function.
};

struct Operation {
  std::string name;
  std::vector<Port> inputs, results;
  std::vector<Attribute> attributes;
  Kernel (*make)(const Attributes&);
  Serving serving = kWithoutGpu;
};

// A constant of this type at namespace scope declares its operation.
struct Declaration {
  explicit Declaration(Operation operation);
};

// Visits the operations that are declared, and later those that aren't yet: the files
// of a library are initialised in no fixed order.
void watch_operations(void (*visit)(const Operation&));

// All of them, once the library is loaded.
std::vector<const Operation*> operations();

}  // namespace keras_gdl::graph

#endif  // KERAS_GDL_CPU_OPERATION_H_
