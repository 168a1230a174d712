#include "bench/run/run.h"

#include <fmt/format.h>

#include <algorithm>

#include "bench/core/error.h"
#include "bench/core/text.h"
#include "bench/engine/engine.h"
#include "bench/io/datasets.h"
#include "bench/io/host.h"
#include "bench/models/catalogue.h"
#include "bench/run/bottleneck.h"
#include "bench/run/ceilings.h"
#include "bench/run/doubts.h"
#include "bench/run/loop.h"
#include "bench/run/profile.h"

namespace bench {
namespace {

constexpr int64_t kDefaultTracedSteps = 3;

bool is_out_of_memory(const std::exception& error) {
  // On CPU it is a plain c10::Error, and cuDNN, cuBLAS, oneDNN and the loader's workers have wordings of
  // their own.
  const std::string text = lower(failure_text(error));
  return std::ranges::any_of(
      std::array{"out of memory", "can't allocate memory", "bad_alloc", "alloc_failed"},
      [&](const char* sign) { return text.find(sign) != std::string::npos; });
}

/// One case from its data to its verdict. It fills in `result` as it goes, so a failure leaves what came
/// before.
class Run {
 public:
  Run(const Request& request, Device& device, Observer& observer, Result& result)
      : request_(request),
        device_(device),
        observer_(observer),
        result_(result),
        spec_(result.spec),
        summary_(result.summary) {}

  void execute() {
    configure_process(spec_);
    result_.machine = describe_machine(device_);
    load_data();
    train();
    if (result_.finished() && (request_.list_operators || !request_.places.trace.empty())) trace();
  }

 private:
  void load_data() {
    const double began_s = steady_s();
    data_ = io::load_images(spec_, request_.places);
    summary_.load_s = steady_s() - began_s;
  }

  std::shared_ptr<Network> build_network() const {
    torch::manual_seed(spec_.seed);
    std::shared_ptr<Network> network = find_model(spec_.model).build(data_.classes);
    if (!request_.places.init.empty()) load_weights(*network, request_.places.init);
    return network;
  }

  void train() {
    const std::shared_ptr<Network> network = build_network();
    const LayerSurvey survey = survey_layers(*network, first_samples(data_.train, 1).inputs);
    result_.model = {.title = find_model(spec_.model).title, .revision = find_model(spec_.model).revision};
    for (const torch::Tensor& parameter : network->parameters())
      result_.model.parameters += parameter.numel();
    for (const auto& [module, layer] : survey) result_.model.flops_per_sample += layer.flops_per_sample;

    Engine engine(*network, data_, spec_, device_);
    result_.spec.warmup = engine.warmup_steps();
    const std::unique_ptr<Timeline> timeline = device_.make_timeline();
    Monitor monitor(device_.open_sensor());
    summary_.startup_s = steady_s() - request_.launched_s - *summary_.load_s;
    observer_.started(result_);

    warm_up(engine, *timeline, observer_, result_);
    const RunEpochs timed_epochs = [&](Job& job) {
      const io::CpuUsage before = io::cpu_usage();
      const double began_s = steady_s();
      run_epochs(job, *timeline, monitor, observer_, result_);
      summarise(result_);
      note_doubts(result_, io::cpu_usage().since(before), steady_s() - began_s);
      result_.optimisations = engine.optimisations();
    };
    if (spec_.command == "profile") {
      profile_layers(engine, *network, survey, device_, timed_epochs, result_);
    } else {
      timed_epochs(engine);
    }

    summary_.peak_memory_bytes = io::peak_resident_bytes();
    summary_.peak_device_memory_bytes = device_.peak_memory_bytes();
    monitor.report(result_);
    judge_learning(result_, data_.classes);
    note_skipped_steps(engine.skipped_steps().value_or(0));
    rate_arithmetic(result_, saved_ceilings(result_.machine, spec_.threads));
    if (!request_.places.save.empty()) save(*network);
    const bool queued = device_.queue_depth() > 1;
    if (summary_.steps > 0 && result_.status != Status::diverged)
      name_bottleneck(result_, {engine.probe_host_s(queued ? spec_.batch_size : 1), queued});
  }

  /// A few are how the loss scale is found. Many mean that the optimizer's work is missing from the times.
  void note_skipped_steps(int64_t skipped) {
    if (skipped == 0) return;
    result_.notes.push_back(
        {"steps_skipped", fmt::format("fp16 loss scaling skipped {} of {} updates", skipped, summary_.steps),
         skipped * 10 > summary_.steps});
  }

  void save(const Network& network) {
    if (result_.status == Status::diverged || result_.epochs.empty()) {
      result_.notes.push_back({"not_saved", "there are no trained weights to keep, so --save wrote nothing"});
    } else {
      save_weights(network, request_.places.save);
    }
  }

  /// The same training again as far as the window's end, so that Kineto's cost is in none of the result's
  /// times.
  void trace() {
    Result again{.spec = spec_};
    again.spec.time.reset();
    again.spec.steps = spec_.window_end.value_or(std::min(summary_.steps, kDefaultTracedSteps));
    const std::shared_ptr<Network> network = build_network();
    Engine engine(*network, data_, again.spec, device_);
    const std::unique_ptr<Timeline> timeline = device_.make_timeline();
    Observer nobody;
    Monitor no_sensor;
    warm_up(engine, *timeline, nobody, again);
    const RunEpochs epochs = [&](Job& job) { run_epochs(job, *timeline, no_sensor, nobody, again); };
    std::vector<Operator> operators =
        trace_steps(engine, *network, device_, epochs, spec_.window_begin.value_or(0), request_.places.trace);
    if (request_.list_operators) result_.operators = std::move(operators);
  }

  const Request& request_;
  Device& device_;
  Observer& observer_;
  Result& result_;
  const Spec& spec_;
  Summary& summary_;
  io::ImageSet data_;
};

template <class Work>
Result guarded(const Request& request, const Work& work) {
  Result result{.spec = request.spec, .notes = request.notes};
  try {
    work(result);
  } catch (const std::exception& error) {
    if (dynamic_cast<const Error*>(&error) != nullptr && result.epochs.empty()) throw;
    result.status = Status::failed;
    result.notes.push_back(is_out_of_memory(error) ? out_of_memory_note(result.spec, "ran out of memory")
                                                   : Note{"failed", failure_text(error)});
    if (result.summary.steps == 0) summarise(result);
  }
  return result;
}

}  // namespace

Result run(const Request& request, Observer& observer) {
  return guarded(request, [&](Result& result) {
    Run(request, *open_device(request.spec.device), observer, result).execute();
  });
}

Result run(const Request& request, Device& device, Observer& observer) {
  return guarded(request, [&](Result& result) { Run(request, device, observer, result).execute(); });
}

std::string failure_text(const std::exception& error) {
  const auto* from_torch = dynamic_cast<const c10::Error*>(&error);
  return split(trim(from_torch != nullptr ? from_torch->what_without_backtrace() : error.what()), '\n')[0];
}

Note out_of_memory_note(const Spec& spec, const std::string& how) {
  return {"out_of_memory", fmt::format("{} at batch size {} on {} {}; try a smaller --batch_size", spec.model,
                                       spec.batch_size, spec.device, how)};
}

}  // namespace bench
