// Simulates a training step on many cores, on one thread: many_cores FOLDER CORES.
//
// The kernels are told that they have that many threads. Each job is timed and given to
// the simulated core that is free first, as the real threads would claim it. A core's
// first job includes setting up its scratch memory. All else counts as serial.
// Prints the seconds of a real step on one thread, and of the simulated one.

#include <algorithm>
#include <chrono>
#include <cstdio>
#include <functional>
#include <string>
#include <utility>
#include <vector>

#include "custom_ops/cpu/spline_conv.h"
#include "custom_ops/tests/problem_files.h"

namespace keras_gdl {
namespace {

// Waking the threads and waiting for them, once for each parallel part.
constexpr double kHandOverSeconds = 20e-6;

double now() {
  using Clock = std::chrono::steady_clock;
  return std::chrono::duration<double>(Clock::now().time_since_epoch()).count();
}

struct Simulation {
  std::vector<double> busy_until;  // Of each core, in the current parallel part.
  int unstarted_cores;
  double last_event, saved_seconds;

  void run(int workers, const std::function<void()>& work) {
    busy_until.assign(workers, 0);
    const double start = last_event = now();
    for (unstarted_cores = workers; unstarted_cores-- > 0;) work();
    const double end = *std::max_element(busy_until.begin(), busy_until.end());
    saved_seconds += last_event - start - end - (workers > 1 ? kHandOverSeconds : 0);
  }

  bool after_job() {
    const double before = std::exchange(last_event, now());
    *std::min_element(busy_until.begin(), busy_until.end()) += last_event - before;
    return unstarted_cores == 0;
  }
} simulation;

class Step {
 public:
  explicit Step(const char* folder)
      : problem_(tests::read_problem<float>(folder)), results_(problem_.shape) {}

  // Planned as a traced step is, with the simulation's savings taken off.
  double seconds(const cpu::Threads& threads) {
    simulation.saved_seconds = 0;
    const double start = now();
    const Convolution<float> conv = problem_.convolution();
    int32_t* winners = results_.winners.empty() ? nullptr : results_.winners.data();
    cpu::forward<float>(conv, {}, {results_.output.data(), winners}, threads,
                        plan(cpu::Pass::kForward, threads));
    cpu::backward<float>(conv, {},
                         {problem_.upstream.data(), winners, results_.nodes.data(),
                          nullptr, results_.kernel.data()},
                         threads, plan(cpu::Pass::kBackward, threads));
    return now() - start - simulation.saved_seconds;
  }

 private:
  cpu::PlanBytes plan(cpu::Pass pass, const cpu::Threads& threads) {
    const cpu::PlanRequest<float> request{problem_.shape.geometry(),
                                          problem_.edges.data(), problem_.pseudo.data(),
                                          pass, cpu::kTrainingBudget};
    const int64_t bytes = cpu::plan_bytes(request);
    plan_.resize(std::max<size_t>(plan_.size(), bytes / sizeof(Line) + 1));
    cpu::make_plan(request, plan_.data(), threads);
    return {plan_.data(), bytes};
  }

  struct alignas(64) Line {
    char bytes[64];
  };
  tests::Problem<float> problem_;
  tests::Results<float> results_;
  std::vector<Line> plan_;
};

double median(std::vector<double> values) {
  std::sort(values.begin(), values.end());
  return values[values.size() / 2];
}

}  // namespace
}  // namespace keras_gdl

int main(int, char** arguments) {
  using namespace keras_gdl;
  Step step(arguments[1]);
  const cpu::Threads one{1, [](int, const auto& work) { work(); }};
  const cpu::Threads many{
      std::stoi(arguments[2]),
      [](int workers, const auto& work) { simulation.run(workers, work); },
      [] { return simulation.after_job(); }};
  std::vector<double> real, simulated;
  for (const double end = now() + 5; real.size() < 7 || now() < end;) {
    real.push_back(step.seconds(one));
    simulated.push_back(step.seconds(many));
  }
  std::printf("%g %g\n", median(real), median(simulated));
}
