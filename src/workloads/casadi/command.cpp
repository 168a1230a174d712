#include <algorithm>

#include "base/interrupt.h"
#include "bench/base/text.h"
#include "bench/plan/expand.h"
#include "bench/sweep/sweep.h"
#include "c_compiler.h"
#include "casadi.h"
#include "cells.h"
#include "workloads/sweep/placement.h"

namespace bench {
namespace {

struct FunctionOptions {
  Flags& flags;
  const Arguments& files =
      flags.add_words("FILES", "SX or MX functions, as CasADi's Function.save writes them");
  const Flag& builtin =
      flags.add("builtin", "LIST", "", "QP functions of 1e1, 1e2, 1e3, 1e4 or 1e5 instructions, or all",
                function::kBuiltins);
  const Flag& method =
      flags.add("method", "LIST", "",
                "serial, parallel, simd, tensor, cuda, serial-transfer or parallel-transfer [all]",
                function::kMethodNames);
  const Flag& batch_size = flags.add("batch_size", "LIST", "1:32768:x2", "Instances in a call");
  const Flag& device = flags.add("device", "NAME", "auto",
                                 "For tensor and the GPU's methods: cpu, cuda, cuda:N or auto", kDeviceWords);
  const Flag& threads = flags.add("threads", "N", "", "For the CPU's methods [the cores that may be used]");
  const Flag& steps = flags.add("steps", "N", "20", "Timed repeats of the call in each cell");
  const Flag& time = flags.add("time", "S", "1", "End a cell after S timed seconds");
  const Flag& compile_time = flags.add("compile-time", "S", "120", "Give up -O3 for -O1 after S seconds");
  const Flag& tolerance =
      flags.add("tolerance", "X", "", "How far outputs may be from CasADi's, relatively [1e-9 to 1e-3]");
  const Flag& repeat = flags.add("repeat", "N", "1", "Runs of each cell in fresh processes, for intervals");
  const Flag& label = flags.add("label", "TEXT", "", "A name for these runs in results");
};

/// "1e1,...,1e5" is all five.
std::vector<std::string> builtins_in(const Flag& flag) {
  if (lower(flag.text) == "all") return function::kBuiltins;
  const auto position = [](const Flag& item) {
    return std::ranges::find(function::kBuiltins, item.choice(choices_of(function::kBuiltins)));
  };
  std::vector<std::string> names;
  const std::vector<Flag> items = flag.items();
  for (size_t i = 0; i < items.size(); ++i) {
    if (items[i].text == "..." && i > 0 && i + 1 < items.size() &&
        position(items[i - 1]) < position(items[i + 1])) {
      names.insert(names.end(), position(items[i - 1]) + 1, position(items[i + 1]));
    } else {
      names.push_back(*position(items[i]));
    }
  }
  return names;
}

std::vector<Request> plan_functions(const FunctionOptions& options, const Host& host) {
  const auto threads = options.threads.optional_integer(1, 1024);
  const io::ThreadCount count = threads ? io::ThreadCount{*threads, "--threads"} : host.threads(1);
  const int64_t steps = options.steps.integer(1, 1'000'000);
  Request common{.spec = plain_spec("function", "", steps, options.time.positive()),
                 .threads_from = count.source,
                 .options = {{"compile_timeout_s", options.compile_time.positive()}}};
  if (const auto tolerance = options.tolerance.optional_positive()) common.options["tolerance"] = *tolerance;
  common.spec.precision = Precision::fp64;
  common.spec.batch_size = 0;
  common.spec.threads = count.threads;
  common.spec.label = options.label.text;
  std::vector<Request> functions;
  for (const std::string& name : options.builtin.given ? builtins_in(options.builtin) : Arguments())
    functions.emplace_back(common).spec.model = name;
  for (const std::string& file : options.files) {
    Request& request = functions.emplace_back(common);
    request.paths.model = Flag{"file", file, false, true}.path();
    request.spec.model = own_name(request.paths.model);
  }
  if (functions.empty()) throw Error("give a .casadi file, or --builtin 1e3; see 'bench function --help'");
  return distinct(functions);
}

/// In a worker, since a damaged file can crash CasADi.
void check_loads(const Request& request, Executor& executor) {
  Observer nobody;
  if (request.paths.model.empty() || executor.run(request, nobody).finished()) return;
  throw_if_interrupted();
  throw Error("cannot use '{}': it is damaged; write it again with Function.save", request.paths.model);
}

bool needs_gpu(const std::string& method) { return method == "cuda" || method.ends_with("-transfer"); }

/// Those that can run here. The others get a note.
std::vector<std::string> usable_methods(const FunctionOptions& options, const Host& host,
                                        Placement& placement) {
  const std::vector<std::string>& all = function::kMethodNames;
  const std::vector<std::string> wanted =
      options.method.given ? options.method.choices(choices_of(all)) : all;
  std::vector<std::string> usable;
  std::map<std::string, std::vector<std::string>> skipped;  // by reason
  for (const std::string& method : wanted) {
    if (needs_gpu(method) && !placement.gpu) {
      skipped[options.device.match({{"cpu"}}) ? "--device is cpu"
                                              : "there is no usable GPU: " + why_no_gpu(host.gpus())]
          .push_back(method);
    } else if ((method.starts_with("serial") || method.starts_with("parallel")) &&
               find_c_compiler().empty()) {
      skipped["there is no C compiler; install gcc, or set CC"].push_back(method);
    } else {
      usable.push_back(method);
    }
  }
  for (const auto& [reason, methods] : skipped)
    add_note(placement.notes, "skipped", "skipped {}: {}", join(methods, ", "), reason);
  if (usable.empty()) throw Error(placement.notes.back().text + "; choose another --method");
  return usable;
}

constexpr report::View kView = {function::function_tables, function::crossovers, function::mat_variables};

Exit function_command(const Arguments& arguments, Context& context) {
  Flags flags("bench function",
              "Evaluates CasADi functions in batches by several methods, and says where each wins.",
              "Examples:\n"
              "  bench function --builtin 1e1,1e3\n"
              "  bench function dynamics.casadi --method serial,simd,cuda --mat times.mat\n");
  const FunctionOptions options{flags};
  const OutputOptions output{flags, {"text", "json", "csv", "markdown", "github"}};
  if (!flags.parse(arguments, context.out)) return Exit::ok;
  if (const std::string problem = function::casadi_problem(); !problem.empty()) throw Error(problem);

  const Host host = this_host(context.executor);
  if (host.launched_ranks) throw Error("'bench function' has no ranks; run it without mpirun or srun");
  const int64_t repeats = options.repeat.integer(1, kMaxRuns);
  const std::vector<int64_t> batches = options.batch_size.integers(1, 1'000'000'000);
  Placement placement = place(options.device, host);
  const std::vector<std::string> methods = usable_methods(options, host, placement);
  std::vector<Request> cases = plan_functions(options, host);
  for (const Request& request : cases) check_loads(request, context.executor);
  // The methods at one batch size run next to each other, since it is they that are compared.
  vary(cases, &Spec::batch_size, batches);
  expand(cases, methods, [&](Request& request, const std::string& method) {
    request.spec.parameters["method"] = method;
    request.spec.device = needs_gpu(method) || method == "tensor" ? placement.device : DeviceId();
    if (method.starts_with("serial")) request.spec.threads = 1;
    request.notes = placement.notes;
    request.device_given = options.device.given;
  });
  return run_sweep(distinct(cases), repeats, output, context);
}

}  // namespace

Workload function_workload() {
  return {{"function", "time CasADi functions", function_command},
          function::run_cell,
          {.title = "Function {model}", .unit = "evaluations/s", .view = &kView}};
}

}  // namespace bench
