// What a framework gives to an operation: attributes once, and then arrays for each
// call.
//
// Nothing in either is trusted. Whatever is wrong throws std::invalid_argument.

#ifndef KERAS_GDL_CPU_CALL_H_
#define KERAS_GDL_CPU_CALL_H_

#include <cstdint>
#include <functional>
#include <initializer_list>
#include <optional>
#include <stdexcept>
#include <string>
#include <type_traits>
#include <vector>

#include "custom_ops/cpu/threads.h"

namespace keras_gdl::graph {

using Sizes = std::vector<int64_t>;

enum class Type { kFloat32, kFloat64, kInt64, kOther };

template <typename T>
constexpr Type kTypeOf = std::is_same_v<T, float>     ? Type::kFloat32
                         : std::is_same_v<T, double>  ? Type::kFloat64
                         : std::is_same_v<T, int64_t> ? Type::kInt64
                                                      : Type::kOther;

// Throws with these parts, of which each `{}` of the message takes one.
[[noreturn]] void refuse(std::string message, std::initializer_list<std::string> parts);

std::string to_text(const Sizes& shape);
std::string to_text(Type type);
std::string to_text(double number);
inline std::string to_text(int64_t number) { return std::to_string(number); }
inline std::string to_text(int number) { return std::to_string(number); }
inline std::string to_text(std::string text) { return text; }

template <typename... Parts>
void require(bool condition, const char* message, const Parts&... parts) {
  if (!condition) refuse(message, {to_text(parts)...});
}

// Dense and row-major.
struct Array {
  const char* name;
  Type type;
  Sizes shape;
  const void* data;

  int rank() const { return int(shape.size()); }
  int64_t size() const;

  template <typename T>
  const T* values() const {
    require(type == kTypeOf<T>, "`{}` must be of type {}. Received: {}.", name,
            kTypeOf<T>, type);
    return static_cast<const T*>(data);
  }

  // A size of -1 stands for any.
  void require_shape(const char* layout, const Sizes& sizes) const;
};

class Attributes {
 public:
  virtual int64_t integer(const char* name) const = 0;
  // An integer that files of earlier releases lack. It is 0 there.
  virtual int64_t later_integer(const char* name) const { return integer(name); }
  virtual double real(const char* name) const = 0;
  virtual Sizes integers(const char* name) const = 0;
  virtual std::string text(const char* name) const = 0;

  // The place of the attribute's text among the choices.
  int choice(const char* name, std::initializer_list<const char*> choices) const;

 protected:
  ~Attributes() = default;
};

class Call {
 public:
  // Nothing, for an input that was left out.
  virtual std::optional<Array> find(const char* name) const = 0;
  virtual const cpu::Threads& threads() const = 0;
  // Whether a server's client may have written the counts among the inputs. They must
  // then size no array that the other inputs don't match.
  virtual bool is_served() const = 0;

  Array input(const char* name) const;

  // The result is uninitialised.
  template <typename T>
  T* output(int index, const Sizes& shape) {
    require(output_type(index) == kTypeOf<T>, "Result {} is of type {}, and not {}.",
            index, kTypeOf<T>, output_type(index));
    return static_cast<T*>(allocate(index, shape));
  }
  virtual int outputs() const = 0;
  // The type in which the graph expects this output.
  virtual Type output_type(int index) const = 0;

 protected:
  virtual void* allocate(int index, const Sizes& shape) = 0;
  ~Call() = default;
};

// Many threads may call one kernel at once.
using Kernel = std::function<void(Call&)>;

// Calls `function` with a float or a double, as `type` says.
template <typename Function>
void with_float_type(Type type, const char* name, const Function& function) {
  if (type == Type::kFloat64) return function(double());
  require(type == Type::kFloat32,
          "`{}` must be of type float32 or float64. Received: {}.", name, type);
  function(float());
}

}  // namespace keras_gdl::graph

#endif  // KERAS_GDL_CPU_CALL_H_
