#include <fmt/format.h>

#include <algorithm>

#include "bench/core/text.h"
#include "bench/models/catalogue.h"
#include "commands.h"
#include "plan.h"
#include "sweep.h"

namespace bench::cli {
namespace {

constexpr int64_t kGpuSteps = 200;

void set_window(Spec& spec, const Flag& window) {
  const std::vector<std::string> parts = split(window.text, ':');
  if (parts.size() == 2) {
    spec.window_begin = parse_integer(trim(parts[0]));
    spec.window_end = parse_integer(trim(parts[1]));
  }
  if (spec.window_begin.value_or(-1) < 0 || spec.window_end.value_or(0) <= *spec.window_begin ||
      *spec.window_end > 1'000'000'000) {
    throw window.unfit("A:B with A below B; 10:20 is ten steps, after the first ten");
  }
  if (spec.time) throw Error("--window counts steps, which --time leaves open; use --steps");
}

}  // namespace

Exit profile_command(const Arguments& arguments, Context& context) {
  Flags flags("bench profile", "Trains briefly, and shows each layer's share of a step.",
              "Examples:\n"
              "  bench profile --model resnet --data synthetic --depth 2\n"
              "  bench profile --model lenet --window 100:110 --trace trace.json --ops\n");
  const Flag& window =
      flags.add("window", "A:B", "", "Profile steps A to B-1, counted from 0 [half of all steps]");
  const Flag& levels =
      flags.add("levels", "N", "", "Levels of the tree to show [all]; so is --depth, except for an MLP");
  const Flag& sort = flags.add("sort", "BY", "model", "model (as it runs), time, forward, backward or flops");
  const Flag& trace = flags.add("trace", "FILE", "", "Write a trace for Perfetto or chrome://tracing");
  const Flag& ops = flags.add_switch("ops", "List the operators that take longest");
  const CaseOptions options{flags};
  const DataOptions data{flags};
  const OutputOptions output{flags};
  if (!flags.parse(arguments, context.out)) return Exit::ok;

  const int64_t repeats = options.repeat.integer(1, kMaxRuns);
  std::vector<Request> cases = plan(options, data.places(), this_host(context.executor), "profile");
  const bool has_depth =
      std::ranges::any_of(cases, [](const Request& request) { return request.spec.depth.has_value(); });
  const report::LayerView view{
      (levels.given || has_depth ? levels : options.depth).optional_integer(1, 100).value_or(100),
      sort.choice({{"model", {"order"}}, {"time", {"total"}}, {"forward"}, {"backward"}, {"flops"}})};
  for (Request& request : cases) {
    Spec& spec = request.spec;

    request.places.trace = trace.path();
    request.list_operators = ops.on();
    if (window.given) set_window(spec, window);
    if (spec.has_test_pass() && !options.epochs.given && !spec.target_accuracy) {
      const int64_t steps = spec.device == "cpu" ? recipe_of(spec).cpu_profile_steps : kGpuSteps;
      spec.steps = std::max(steps, spec.window_end.value_or(0));
      spec.epochs.reset();
    }
    if (spec.window_end > most_steps(spec)) {
      throw Error(fmt::format("--window {} is outside the run's {}; move it or run longer", window.text,
                              counted(most_steps(spec), "step")));
    }
  }
  return run_sweep(cases, repeats, output, context, view);
}

}  // namespace bench::cli
