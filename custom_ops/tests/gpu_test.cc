// Checks and times the CUDA kernels, on a GPU or under emulation, without TensorFlow.
//
//   gpu_test                     holds them to the reference on the built-in problems
//   gpu_test solve FOLDER        writes the results of a float64 problem
//   gpu_test time FOLDER         does so for a float32 problem, holds them to the CPU
//                                kernels, and prints their times
//   gpu_test stack FOLDER DEPTH  writes the results of a stack of whole layers with
//                                ReLU, and prints its step's times
//   gpu_test step FOLDER DEPTH   takes one step of that stack, for the emulator to
//   count
//
// A step starts from raw edges, and takes the gradients for the nodes and the weights.

#include <chrono>
#include <string>

#include "custom_ops/tests/gpu_checks.h"
#include "custom_ops/tests/problem_files.h"

namespace keras_gdl::tests {

// Prints the median of five rounds of ten calls, on the host's clock.
template <typename Action>
void print_time(const char* name, GpuMemory& memory, const Action& action) {
  using Clock = std::chrono::steady_clock;
  constexpr int kCalls = 10;
  std::vector<double> times;
  action();
  memory.wait();
  for (int round = 0; round < 5; ++round) {
    const Clock::time_point start = Clock::now();
    for (int call = 0; call < kCalls; ++call) action();
    memory.wait();
    times.push_back(std::chrono::duration<double>(Clock::now() - start).count());
  }
  std::sort(times.begin(), times.end());
  std::printf("%s_ms=%g\n", name, 1e3 * times[times.size() / 2] / kCalls);
}

template <typename X>
void time_step(const char* name, const Problem<float>& problem,
               GpuOptions<float> options, gpu::Product product) {
  options.product = product;
  OnGpu<float, X> gpu(problem, options);
  print_time(name, gpu.memory(), [&] { gpu.step(); });
}

void time_steps(const Problem<float>& problem, const GpuOptions<float>& options) {
  time_step<float>("step", problem, options, gpu::Product::kTensorCores);
  time_step<float>("scalar_step", problem, options, gpu::Product::kScalar);
  time_step<__half>("float16_step", problem, options, gpu::Product::kTensorCores);
}

// Where two messages nearly tie, rounding picks the winner, and the gradients follow
// it. So the CPU's backward pass gets the GPU's winners.
void check_against_cpu(Checks& checks, const Problem<float>& problem,
                       const Results<float>& results, double tolerance, double others) {
  const int threads = std::max(1u, std::thread::hardware_concurrency());
  const Results<float> cpu = solve_on_cpu(problem, threads, results.winners.data());
  checks.expect_close(results, cpu, problem.name, tolerance);
  checks.expect_most_winners(results, cpu, others, problem.name);
}

// The same geometry and widths as a separable layer, with root term, bias and ELU.
void time_separable(Checks& checks, Problem<float> problem) {
  const int filters = problem.shape.out_channels;
  problem.shape.is_depthwise = true;
  problem.shape.out_channels = problem.shape.in_channels;
  problem.kernel.resize(problem.shape.kernel_size());
  const WholeLayer<float> layer(problem, Activation::kElu, filters);
  const Problem<float> whole = layer.problem();
  GpuOptions<float> options;
  options.finish = layer.finish();
  const Results<float> results = solve_thrice(checks, whole, options);
  Results<float> cpu = layer.solve(1, 0);
  // Where two messages nearly tie, the gradients follow the winner that rounding picks.
  if (cpu.winners != results.winners) {
    cpu.nodes = results.nodes, cpu.pseudo = results.pseudo, cpu.kernel = results.kernel;
  }
  checks.expect_close(results, cpu, problem.name + ", separable", 1e-3);
  time_step<float>("separable_step", whole, options, gpu::Product::kTensorCores);
}

void time_layer(Checks& checks, const std::string& folder) {
  const Problem<float> problem = read_problem<float>(folder);
  const Results<float> results = solve_thrice(checks, problem);
  write_results(folder, results);
  check_against_cpu(checks, problem, results, 1e-4, 0.001);
  const GpuOptions<float> tf32{gpu::Product::kTensorCores};
  check_against_cpu(checks, problem, solve_thrice(checks, problem, tf32), 4e-3, 0.01);
  time_steps(problem, {});
  time_separable(checks, problem);
  OnGpu<float> gpu(problem, tf32);
  print_time("plan", gpu.memory(), [&] { gpu.plan(); });
  print_time("forward", gpu.memory(), [&] { gpu.forward(); });
  gpu.backward();
  print_time("pseudo", gpu.memory(), [&] { gpu.backward_for_pseudo(); });
  std::printf("memory_mb=%g\n",
              (gpu.plan_bytes() + gpu.memory().scratch_bytes()) / 1e6);
}

void run_stack(Checks& checks, const std::string& folder, int depth, bool is_timed) {
  const Problem<float> problem = read_problem<float>(folder);
  const int width = problem.shape.in_channels;
  if (depth < 1 || problem.shape.out_channels != width ||
      problem.shape.sources != problem.shape.targets) {
    throw std::invalid_argument("A stack needs a layer that keeps the nodes' shape.");
  }
  const auto root = read_array<float>(folder + "/root_kernel", int64_t(width) * width);
  const auto bias = read_array<float>(folder + "/bias", width);
  GpuOptions<float> options;
  options.finish = {nullptr, width, root.data(), bias.data(), Activation::kRelu};
  options.depth = depth;
  if (!is_timed) {
    options.product = gpu::Product::kTensorCores;
    return OnGpu<float>(problem, options).step();
  }
  Results<float> results = solve_thrice(checks, problem, options);
  results.kernel.resize(problem.shape.kernel_size());
  write_results(folder, results);
  time_steps(problem, options);
}

int run(const std::vector<std::string>& arguments) {
  Checks checks;
  const size_t count = arguments.size();
  if (count == 0) {
    check_all(checks);
  } else if (count == 2 && arguments[0] == "solve") {
    write_results(arguments[1],
                  solve_thrice(checks, read_problem<double>(arguments[1])));
  } else if (count == 2 && arguments[0] == "time") {
    time_layer(checks, arguments[1]);
  } else if (count == 3 && (arguments[0] == "stack" || arguments[0] == "step")) {
    run_stack(checks, arguments[1], std::stoi(arguments[2]), arguments[0] == "stack");
  } else {
    throw std::invalid_argument(
        "Usage: gpu_test [solve FOLDER | time FOLDER | stack FOLDER DEPTH | step "
        "FOLDER "
        "DEPTH]");
  }
  return checks.exit_status();
}

}  // namespace keras_gdl::tests

int main(int count, char** arguments) {
  try {
    return keras_gdl::tests::run({arguments + 1, arguments + count});
  } catch (const std::exception& error) {
    std::fprintf(stderr, "error: %s\n", error.what());
    return 2;
  }
}
