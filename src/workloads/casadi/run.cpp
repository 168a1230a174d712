#include <fmt/format.h>

#include <numeric>

#include "base/random.h"
#include "bench/measure/loop.h"
#include "c_compiler.h"
#include "cells.h"
#include "methods.h"

namespace bench::function {
namespace {

constexpr int64_t kDistinctInstances = 61;  // a prime, so that a mix-up of lanes or blocks shows
constexpr double kMagnified = 1000;         // how much more a method may differ than moved inputs do

struct Reference {
  std::vector<Instance> inputs, outputs;
  double tolerance = 1e-9;
  double sensitivity = 0;  // what moving the inputs by their last digit does
};

/// Fusing and other libraries' functions round otherwise than CasADi, and a function may magnify that. How
/// much is found by moving its inputs by as little.
Reference reference_for(const Function& function, int64_t batch) {
  Reference reference;
  std::vector<Instance> moved;
  Random random(1, 0);
  for (int64_t instance = 0; instance < std::min(batch, kDistinctInstances); ++instance) {
    Instance inputs = reference.inputs.emplace_back(function.sample(instance));
    reference.outputs.push_back(function.evaluate(inputs));
    for (auto& values : inputs) {
      for (double& value : values) value *= 1 + 2e-16 * static_cast<double>(random.below(9) - 4);
    }
    moved.push_back(function.evaluate(inputs));
  }
  const auto& algorithm = function.algorithm();
  Arrays arrays = arrays_for({.inputs = algorithm.outputs}, moved, std::ssize(moved), torch::kCPU);
  arrays.outputs = arrays.inputs;
  reference.sensitivity = worst_error(arrays, reference.outputs);
  reference.tolerance = std::clamp(kMagnified * reference.sensitivity, reference.tolerance, 1e-3);
  // Below -0.7, CasADi's own erfinv is right to only six digits.
  if (std::ranges::count(algorithm.instructions, kernels::Op::erfinv, &kernels::Instruction::op) > 0)
    reference.tolerance = std::max(reference.tolerance, 1e-4);
  return reference;
}

void check_memory(const kernels::Algorithm& algorithm, const Spec& spec, const Machine& machine) {
  int64_t values = std::reduce(algorithm.inputs.begin(), algorithm.inputs.end()) +
                   std::reduce(algorithm.outputs.begin(), algorithm.outputs.end());
  if (method_of(spec) == "tensor" || method_of(spec) == "cuda") values += algorithm.slots;
  const double bytes = 8 * static_cast<double>(values + 2) * static_cast<double>(spec.batch_size);
  const auto memory = static_cast<double>(machine.gpu_memory_bytes.value_or(machine.memory_bytes));
  if (bytes > 0.9 * memory) throw std::bad_alloc();  // at once, rather than by the kernel's killing it later
}

bool agrees(const Arrays& arrays, const Reference& reference, Result& result) {
  const double error = worst_error(arrays, reference.outputs);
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
  add_note(result.notes, "failed",
           "{} differs from CasADi by {:.1e} on {}, where {:.1e} is allowed, so it was not timed; {}",
           method_of(result.spec), error, result.spec.model, reference.tolerance, remedy);
  return false;
}

}  // namespace

void run_cell(const Run& run) {
  const Request& request = run.request;
  const Spec& spec = request.spec;
  Device& device = run.device;
  Result& result = run.result;
  Summary& summary = result.summary;
  double began_s = steady_s();
  summary.startup_s = began_s - request.launched_s;
  const auto lap_s = [&] { return steady_s() - std::exchange(began_s, steady_s()); };

  const std::string& file = request.paths.model;
  const auto function = file.empty() ? builtin(spec.model) : load(file);
  const kernels::Algorithm& algorithm = function->algorithm();
  result.model = {
      .title = spec.model, .revision = 1, .metric = "", .instructions = std::ssize(algorithm.instructions)};
  result.spec.model_digest = io::file_digest(file);
  if (spec.batch_size == 0) return;
  run.observer.started(result);
  check_memory(algorithm, spec, result.machine);
  Reference reference = reference_for(*function, spec.batch_size);
  if (request.options.contains("tolerance")) {
    reference.tolerance = std::get<double>(request.options.at("tolerance"));
    add_note(result.notes, "own_tolerance", "outputs were checked against CasADi's to within {:g}",
             reference.tolerance);
  }
  const Arrays arrays = arrays_for(algorithm, reference.inputs, spec.batch_size, device.handle());
  summary.load_s = lap_s();

  const Step queue = prepare(method_of(spec), *function, arrays, device, [&](const std::string& source) {
    return compile_c(source, std::get<double>(request.options.at("compile_timeout_s")), result);
  });
  const Step call = [&] {
    queue();
    device.synchronize();
  };
  if (method_of(spec) == "simd") result.optimisations = {kernels::simd_target()};
  summary.compile_s = lap_s();

  call();
  const double first_s = lap_s();
  if (!agrees(arrays, reference, result)) return;
  time_calls(call, result, first_s);
  summary.peak_device_memory_bytes = device.peak_memory_bytes();
}

}  // namespace bench::function
