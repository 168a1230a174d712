#include <ATen/record_function.h>
#include <torch/csrc/autograd/profiler_kineto.h>

#include "bench/base/error.h"
#include "bench/base/files.h"
#include "bench/base/ranges.h"
#include "bench/base/text.h"
#include "profile.h"
#include "step_watcher.h"

namespace bench {
namespace {

namespace kineto = torch::autograd::profiler;
namespace settings = torch::profiler::impl;

/// Names layers and phases in the trace, and starts Kineto with its first step.
class Tracer : public StepWatcher {
 public:
  Tracer(const Network& network, Device& device, Wanted wanted)
      : StepWatcher(network, device, std::move(wanted)), activities_{settings::ActivityType::CPU} {
    if (device.has_traced_kernels()) activities_.insert(settings::ActivityType::CUDA);
    kineto::prepareProfiler(config_, activities_);
  }

  void begin_step() override {
    if (steps == 0) {
      if (device().has_traced_kernels())
        device().synchronize();  // or earlier steps' kernels would count as these steps'
      kineto::enableProfiler(config_, activities_);
    }
    ++steps;
    push("step");
  }
  void end_step() override { spans_.pop_back(); }

  int64_t steps = 0;
  std::set<std::string> span_names;

 private:
  void open(size_t row, bool backward) override { push(rows()[row].name + (backward ? " backward" : "")); }
  void close(bool /*backward*/) override { spans_.pop_back(); }

  void push(const std::string& name) {
    at::RecordFunction& span =
        *spans_.emplace_back(std::make_unique<at::RecordFunction>(at::RecordScope::USER_SCOPE));
    if (span.isActive()) span.before(span_names.insert(name).first->c_str());
  }

  settings::ProfilerConfig config_{settings::ProfilerState::KINETO};
  std::set<settings::ActivityType> activities_;
  std::vector<std::unique_ptr<at::RecordFunction>> spans_;
};

bool on_host(const kineto::KinetoEvent& event) { return event.deviceType() == c10::kCPU; }

/// The device's kernels, or the host's operators without the time of those that they call.
std::vector<Operator> operators_of(const std::vector<kineto::KinetoEvent>& all, const Tracer& tracer,
                                   bool host) {
  std::vector<const kineto::KinetoEvent*> events;
  for (const kineto::KinetoEvent& event : all) {
    if (on_host(event) == host && !tracer.span_names.contains(event.name())) events.push_back(&event);
  }
  std::ranges::sort(events, {}, [](const auto* event) {
    return std::tuple(event->startThreadId(), event->startNs(), UINT64_MAX - event->durationNs());
  });

  std::map<std::string, Operator> totals;
  std::vector<const kineto::KinetoEvent*> callers;
  const auto steps = static_cast<double>(tracer.steps);
  for (const auto* event : events) {
    std::erase_if(callers, [&](const auto* caller) {
      return !host || caller->startThreadId() != event->startThreadId() ||
             caller->startNs() + caller->durationNs() <= event->startNs();
    });
    const double step_s = static_cast<double>(event->durationNs()) / 1e9 / steps;
    if (!callers.empty()) totals[callers.back()->name()].self_s -= step_s;
    Operator& total = totals[event->name()];
    total = {event->name(), total.calls + 1 / steps, total.self_s + step_s};
    callers.push_back(event);
  }
  std::vector<Operator> operators = mapped(totals, [](const auto& entry) { return entry.second; });
  std::ranges::sort(operators, std::greater(), &Operator::self_s);
  return operators;
}

/// Kineto only logs a failure to write, and puts the file's path and the host's name into the trace.
void save(kineto::ProfilerResult& trace, const std::string& path) {
  const io::TemporaryFile draft;
  trace.save(draft.path());
  std::vector<std::string> lines = split(io::read_file(draft.path(), SIZE_MAX), '\n');
  for (std::string& line : lines) {
    line = replace_all(replace_all(line, draft.path().string(), "bench"), R"("name": "exe")",
                       R"("name": "bench")");
    if (trim(line).starts_with("\"host_name\"") && line.ends_with(',')) line.clear();
  }
  const std::string text = join(lines, "\n");
  if (!trim(text).ends_with('}'))
    throw Error("Kineto did not write the whole trace; check the free space in $TMPDIR", Exit::failed);
  io::replace_file(path, kTraceStart + text.substr(text.find('{') + 1));
}

}  // namespace

std::vector<Operator> trace_steps(const Network& network, Device& device, const RunEpochs& run, int64_t first,
                                  const std::string& path) {
  Tracer tracer(network, device, [&](int64_t number, int64_t /*size*/) { return number >= first; });
  run(&tracer);
  if (tracer.steps == 0) return {};
  const std::unique_ptr<kineto::ProfilerResult> trace = kineto::disableProfiler();
  if (!path.empty()) save(*trace, path);
  if (device.has_traced_kernels() && std::ranges::all_of(trace->events(), on_host)) {
    throw Error("Kineto saw no GPU kernels, as happens under another profiler; KINETO_LOG_LEVEL=1 shows why",
                Exit::failed);
  }
  return operators_of(trace->events(), tracer, /*host=*/!device.has_traced_kernels());
}

}  // namespace bench
