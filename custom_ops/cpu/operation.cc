#include "custom_ops/cpu/operation.h"

namespace keras_gdl::graph {
namespace {

struct Registry {
  std::vector<const Operation*> operations;
  void (*visit)(const Operation&) = nullptr;
};

// It is never freed, as a kernel may still run while the process ends.
Registry& registry() {
  static Registry* const one = new Registry;
  return *one;
}

}  // namespace

Declaration::Declaration(Operation operation) {
  registry().operations.push_back(new Operation(std::move(operation)));
  if (registry().visit) registry().visit(*registry().operations.back());
}

void watch_operations(void (*visit)(const Operation&)) {
  registry().visit = visit;
  for (const Operation* operation : registry().operations) visit(*operation);
}

std::vector<const Operation*> operations() { return registry().operations; }

}  // namespace keras_gdl::graph
