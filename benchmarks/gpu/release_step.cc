// One step of one layer of release 0.1.0, built against that release's headers.

#include "custom_ops/tests/on_gpu.h"
#include "custom_ops/tests/problem_files.h"

int main(int, char** arguments) {
  using namespace keras_gdl::tests;
  OnGpu<float> gpu(read_problem<float>(arguments[1]));
  gpu.forward();
  gpu.backward();
}
