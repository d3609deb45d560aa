#include "custom_ops/cpu/call.h"

#include <cstdio>

namespace keras_gdl::graph {

void refuse(std::string message, std::initializer_list<std::string> parts) {
  size_t place = 0;
  for (const std::string& part : parts) {
    place = message.find("{}", place);
    message.replace(place, 2, part);
    place += part.size();
  }
  throw std::invalid_argument(message);
}

std::string to_text(const Sizes& shape) {
  std::string text;
  for (const int64_t size : shape) {
    text += (text.empty() ? "" : ", ") + (size == -1 ? "?" : to_text(size));
  }
  return "[" + text + "]";
}

std::string to_text(Type type) {
  constexpr const char* kNames[] = {"float32", "float64", "int64", "another"};
  return kNames[int(type)];
}

std::string to_text(double number) {
  char text[32];
  std::snprintf(text, sizeof text, "%g", number);
  return text;
}

int64_t Array::size() const {
  // Beside a 0, the other sizes may overflow.
  uint64_t product = 1;
  for (const int64_t size : shape) product *= size;
  return product;
}

void Array::require_shape(const char* layout, const Sizes& sizes) const {
  bool fits = shape.size() == sizes.size();
  for (size_t axis = 0; fits && axis < sizes.size(); ++axis) {
    fits = sizes[axis] == -1 || sizes[axis] == shape[axis];
  }
  require(fits, "`{}` must have shape {} = {}. Received: shape {}.", name, layout,
          sizes, shape);
}

int Attributes::choice(const char* name,
                       std::initializer_list<const char*> choices) const {
  const std::string given = text(name);
  std::string listed;
  int place = 0;
  for (const char* choice : choices) {
    if (given == choice) return place;
    listed += (place++ ? ", '" : "'") + std::string(choice) + "'";
  }
  refuse("`{}` must be one of {}. Received: '{}'.", {name, listed, given});
}

Array Call::input(const char* name) const {
  const std::optional<Array> array = find(name);
  require(array.has_value(), "The input `{}` is missing.", name);
  return *array;
}

}  // namespace keras_gdl::graph
