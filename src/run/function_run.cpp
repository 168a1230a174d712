#include "function_run.h"

#include <fmt/format.h>

#include <numeric>

#include "bench/core/interrupt.h"
#include "bench/core/random.h"
#include "bench/core/text.h"
#include "bench/function/methods.h"
#include "bench/io/host.h"
#include "bench/run/c_compiler.h"
#include "bench/run/doubts.h"
#include "bench/run/loop.h"
#include "bench/run/pause.h"

namespace bench {
namespace {

using function::Values;

constexpr int64_t kDistinctInstances = 61;  // a prime, so that a mix-up of lanes or blocks shows
constexpr double kMagnified = 1000;         // how much more a method may differ than moved inputs do
constexpr double kLeastStepSeconds = 1e-3;  // shorter calls are timed several at once

/// Each step is some calls, and each call ends only when its outputs are there.
class Calls : public Pass {
 public:
  Calls(const Step& call, int64_t calls, int64_t steps) : Pass(steps, 1), call_(call), calls_(calls) {}

  void begin(int64_t /*epoch*/) override {}
  void fetch() override {}
  bool transfer() override { return false; }
  void compute(int64_t /*step*/, const MarkWait& /*mark_wait*/) override {
    for (int64_t i = 0; i < calls_; ++i) call_();
  }
  void end() override {}
  void post_loss(int64_t /*step*/) override {}
  double posted_loss() const override { return 0; }
  std::vector<StepMetrics> metrics(int64_t /*steps*/) override { return {}; }

 private:
  const Step& call_;
  int64_t calls_;
};

struct Reference {
  std::vector<Values> inputs, outputs;
  double tolerance = 1e-9;
  double sensitivity = 0;  // what moving the inputs by their last digit does
};

/// Fusing and other libraries' functions round otherwise than CasADi, and a function may magnify that. How
/// much is found by moving its inputs by as little.
Reference reference_for(const function::Function& function, int64_t batch) {
  Reference reference;
  std::vector<Values> moved;
  Random random(1, 0);
  for (int64_t instance = 0; instance < std::min(batch, kDistinctInstances); ++instance) {
    Values inputs = reference.inputs.emplace_back(function.sample(instance));
    reference.outputs.push_back(function.evaluate(inputs));
    for (auto& values : inputs) {
      for (double& value : values) value *= 1 + 2e-16 * static_cast<double>(random.below(9) - 4);
    }
    moved.push_back(function.evaluate(inputs));
  }
  const auto& program = function.program();
  function::Arrays arrays =
      function::arrays_for({.inputs = program.outputs}, moved, std::ssize(moved), torch::kCPU);
  arrays.outputs = arrays.inputs;
  reference.sensitivity = function::worst_error(arrays, reference.outputs);
  reference.tolerance = std::clamp(kMagnified * reference.sensitivity, reference.tolerance, 1e-3);
  // Below -0.7, CasADi's own erfinv is right to only six digits.
  if (std::ranges::count(program.instructions, kernels::Op::erfinv, &kernels::Instruction::op) > 0)
    reference.tolerance = std::max(reference.tolerance, 1e-4);
  return reference;
}

void check_memory(const kernels::Program& program, const Spec& spec, const Machine& machine) {
  int64_t values = std::reduce(program.inputs.begin(), program.inputs.end()) +
                   std::reduce(program.outputs.begin(), program.outputs.end());
  if (spec.method == "tensor" || spec.method == "cuda") values += program.slots;
  const double bytes = 8 * static_cast<double>(values + 2) * static_cast<double>(spec.batch_size);
  const auto memory = static_cast<double>(machine.gpu_memory_bytes.value_or(machine.memory_bytes));
  if (bytes > 0.9 * memory) throw std::bad_alloc();  // at once, rather than by the kernel's killing it later
}

bool agrees(const function::Arrays& arrays, const Reference& reference, Result& result) {
  const double error = function::worst_error(arrays, reference.outputs);
  result.summary.max_error = error;
  const auto is_finite = [](const std::vector<double>& values) {
    return std::ranges::any_of(values, [](double value) { return std::isfinite(value); });
  };
  if (std::ranges::none_of(reference.outputs[0], is_finite))
    result.notes.push_back(
        {"not_finite",
         "for inputs from 0.1 to 0.9 no output is finite, so the check and the times say little", true});
  if (error <= reference.tolerance) return true;
  result.status = Status::failed;
  const std::string remedy =
      std::isfinite(error) && error <= kMagnified * reference.sensitivity
          ? fmt::format(
                "the function is sensitive to rounding (the inputs' last digits move its outputs by {:.1e}), "
                "so give --tolerance {:g} to time it anyway",
                reference.sensitivity,
                std::pow(10, std::ceil(std::log10(std::max(error, reference.sensitivity))) + 1))
          : "leave it out of --method";
  result.notes.push_back(
      {"failed",
       fmt::format("{} differs from CasADi by {:.1e} on {}, where {:.1e} is allowed, so it was not timed; {}",
                   *result.spec.method, error, result.spec.model, reference.tolerance, remedy)});
  return false;
}

void time_calls(const Step& call, int64_t calls, Result& result) {
  const Spec& spec = result.spec;
  Calls pass(call, calls, *spec.steps);
  HostTimeline timeline;  // every call waits for its device, as a control loop has to
  const io::CpuUsage before = io::cpu_usage();
  PauseWatch pauses;
  const PassTimes times =
      measure_pass(pass, 0, timeline,
                   {[&](int64_t, double elapsed_s) { return interrupts() == 0 && elapsed_s < *spec.time; }});
  note_pause(result, pauses.stop());
  for (const double step_ms : times.step_ms) result.step_ms.push_back(step_ms / static_cast<double>(calls));
  result.epochs.push_back({.epoch = 1,
                           .steps = times.steps,
                           .samples = times.steps * calls * spec.batch_size,
                           .complete = times.steps == pass.steps(),
                           .data_s = times.data_s,
                           .compute_s = times.compute_s,
                           .other_s = times.wall_s - times.data_s - times.compute_s,
                           .train_s = times.wall_s});
  if (interrupts() > 0) result.status = Status::interrupted;
  summarise(result);
  note_doubts(result, io::cpu_usage().since(before), times.wall_s);
}

}  // namespace

void run_function(const Request& request, Device& device, Observer& observer, Result& result) {
  Spec& spec = result.spec;
  Summary& summary = result.summary;
  configure_process(spec);
  result.machine = describe_machine(device);
  double began_s = steady_s();
  summary.startup_s = began_s - request.launched_s;
  const auto lap_s = [&] { return steady_s() - std::exchange(began_s, steady_s()); };

  const std::string& file = request.places.model;
  const auto function = file.empty() ? function::builtin(spec.model) : function::load(file);
  const kernels::Program& program = function->program();
  result.model = {
      .title = spec.model, .revision = 1, .metric = "", .instructions = std::ssize(program.instructions)};
  if (!file.empty()) spec.model_digest = io::sha256(io::read_file(file, SIZE_MAX)).substr(0, 12);
  if (spec.batch_size == 0) return;
  observer.started(result);
  check_memory(program, spec, result.machine);
  Reference reference = reference_for(*function, spec.batch_size);
  if (request.tolerance) {
    reference.tolerance = *request.tolerance;
    result.notes.push_back(
        {"own_tolerance",
         fmt::format("outputs were checked against CasADi's to within {:g}", reference.tolerance)});
  }
  const function::Arrays arrays =
      function::arrays_for(program, reference.inputs, spec.batch_size, device.handle());
  summary.load_s = lap_s();

  const Step queue = function::prepare(
      *spec.method, *function, arrays, device,
      [&](const std::string& source) { return compile_c(source, request.compile_timeout_s, result); });
  const Step call = [&] {
    queue();
    device.synchronize();
  };
  if (spec.method == "simd") result.optimisations = {kernels::simd_target()};
  summary.compile_s = lap_s();

  call();
  const double first_s = lap_s();
  if (!agrees(arrays, reference, result)) return;
  // Doubling the calls until they take long enough is also the warm-up.
  lap_s();
  int64_t calls = 1;
  for (double step_began_s = steady_s(); first_s < *spec.time; calls *= 2, step_began_s = steady_s()) {
    for (int64_t i = 0; i < calls; ++i) call();
    if (steady_s() - step_began_s >= kLeastStepSeconds) break;
  }
  summary.warmup_s = first_s + lap_s();

  time_calls(call, calls, result);
  summary.peak_memory_bytes = io::peak_resident_bytes();
  summary.peak_device_memory_bytes = device.peak_memory_bytes();
}

}  // namespace bench
