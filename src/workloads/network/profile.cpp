#include <algorithm>

#include "bench/base/text.h"
#include "bench/sweep/sweep.h"
#include "measure/failure_note.h"
#include "measure/profile/profile.h"
#include "measure/summary.h"
#include "plan.h"
#include "run.h"

namespace bench {
namespace {

constexpr int64_t kGpuSteps = 200;

constexpr int64_t kTracedSteps = 3;

std::optional<int64_t> window_end(const Spec& spec) { return spec.parameter<int64_t>("window_end"); }

void set_window(Spec& spec, const Flag& window) {
  const std::vector<std::string> parts = split(window.text, ':');
  const int64_t begin = parse_integer(trim(parts.front())).value_or(-1);
  const int64_t end = parse_integer(trim(parts.back())).value_or(0);
  if (parts.size() != 2 || begin < 0 || end <= begin || end > 1'000'000'000)
    throw window.unfit("A:B with A below B; 10:20 is ten steps, after the first ten");
  if (spec.time) throw Error("--window counts steps, which --time leaves open; use --steps");
  spec.parameters.insert({{"window_begin", begin}, {"window_end", end}});
}

Exit profile_command(const Arguments& arguments, Context& context) {
  Flags flags("bench profile",
              "Trains briefly, and shows each layer's share of a step and the memory that it keeps.",
              "Examples:\n"
              "  bench profile --model resnet --data synthetic --depth 2\n"
              "  bench profile --model lenet --window 100:110 --trace trace.json --ops\n");
  const Flag& window =
      flags.add("window", "A:B", "", "Profile steps A to B-1, counted from 0 [half of all steps]");
  const Flag& levels =
      flags.add("levels", "N", "", "Levels of the tree to show [all]; so is --depth, except for an MLP");
  const Flag& sort = flags.add("sort", "BY", "model", "model (as it runs), time, forward, backward or flops",
                               {"model", "time", "forward", "backward", "flops"});
  const Flag& trace = flags.add("trace", "FILE", "", "Write a trace for Perfetto or chrome://tracing");
  const Flag& ops = flags.add_switch("ops", "List the operators that take longest");
  const CaseOptions options{flags};
  const DataOptions data{flags};
  const OutputOptions output{flags};
  flags.feature(kCommonFlags);
  if (!flags.parse(arguments, context.out)) return Exit::ok;

  const int64_t repeats = options.repeat.integer(1, kMaxRuns);
  std::vector<Request> cases = plan(options, data.paths(), this_host(context.executor), "profile", "depth");
  const bool has_depth = std::ranges::any_of(
      cases, [](const Request& request) { return request.spec.parameters.contains("depth"); });
  const Flag& depth =
      *std::ranges::find(options.parameters, "depth", &ParameterFlags::value_type::first)->second;
  const report::LayerView view{
      (levels.given || has_depth ? levels : depth).optional_integer(1, 100).value_or(100),
      sort.choice({{"model", {"order"}}, {"time", {"total"}}, {"forward"}, {"backward"}, {"flops"}})};
  for (Request& request : cases) {
    Spec& spec = request.spec;

    request.paths.trace = trace.path();
    request.list_operators = ops.on();
    if (window.given) set_window(spec, window);
    if (has_test_pass(spec) && !options.epochs.given && !spec.target_accuracy) {
      const int64_t steps =
          spec.device.is_cpu() ? find_model(spec.model).recipe(spec).cpu_profile_steps : kGpuSteps;
      spec.steps = std::max(steps, window_end(spec).value_or(0));
      spec.epochs.reset();
    }
    if (window_end(spec) > most_steps(spec)) {
      throw Error("--window {} is outside the run's {}; move it or run longer", window.text,
                  counted(most_steps(spec), "step"));
    }
  }
  return run_sweep(cases, repeats, output, context, view);
}

/// The same training again as far as the window's end, so that Kineto's cost is in none of the result's
/// times.
void trace_again(const Run& run, Setup& setup) {
  Result again{.spec = setup.spec};
  again.spec.time.reset();
  again.spec.steps = window_end(again.spec).value_or(std::min(run.result.summary.steps, kTracedSteps));
  setup.options.selection = setup.network->compute;  // new races might choose other kernels
  setup.build(run, again.notes);
  setup.options.tests = false;
  Engine engine(*setup.network, setup.data, again.spec, run.device, run.group, setup.options);
  const std::unique_ptr<Timeline> timeline = run.device.make_timeline();
  Observer nobody;
  Monitor no_sensor;
  const Instruments instruments{*timeline, no_sensor, nobody, run.group};
  warm_up(engine, instruments, again);
  std::vector<Operator> operators = trace_steps(
      *setup.network, run.device, [&](StepHooks* hooks) { run_epochs(engine, instruments, again, hooks); },
      again.spec.parameter<int64_t>("window_begin").value_or(0),
      run.group.leads() ? run.request.paths.trace : "");
  if (run.request.list_operators) run.result.operators = std::move(operators);
}

void run_profile(const Run& run) {
  Setup setup(run);
  const Spec& spec = setup.spec;
  Result& result = run.result;
  const int64_t steps = (setup.data.train.count() + spec.step_samples() - 1) / spec.step_samples();
  if (spec.epochs && window_end(spec) > steps * *spec.epochs)
    throw Error("--window is outside the run's {}; move it or run longer",
                counted(steps * *spec.epochs, "step"));
  measure_network(run, setup, [&](const Engine& engine, const RunEpochs& epochs) {
    profile_layers(*setup.network, setup.probe.shapes, run.device, epochs, result);
    thin_steps(result);
    if (result.profile && engine.replayed())
      result.notes.push_back(
          {"profile_not_replayed",
           "profiled steps ran outside the graph, which hides its layers; the overhead includes that"});
  });
  if (!result.finished() || run.request.search_bytes ||
      (!run.request.list_operators && run.request.paths.trace.empty()))
    return;
  if (spec.ranks > 1) return trace_again(run, setup);  // a failure has to end the others, which would wait
  attempt(result, kOutputFailed, "the trace", [&] { trace_again(run, setup); });
}

}  // namespace

Workload profile_workload() {
  return {{"profile", "time and memory by layer", profile_command, 0},
          run_profile,
          {.title = "{model} on {data}, profiled",
           .epochs = true,
           .trains = true,
           .watched = true,
           .naming = network_naming}};
}

}  // namespace bench
