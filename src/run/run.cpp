#include "bench/run/run.h"

#include <fmt/format.h>

#include <algorithm>

#include "bench/core/error.h"
#include "bench/core/text.h"
#include "bench/engine/engine.h"
#include "bench/engine/layout.h"
#include "bench/io/host.h"
#include "bench/models/catalogue.h"
#include "bench/run/bottleneck.h"
#include "bench/run/ceilings.h"
#include "bench/run/doubts.h"
#include "bench/run/loop.h"
#include "bench/run/pause.h"
#include "bench/run/profile.h"
#include "failure_note.h"
#include "function_run.h"
#include "pictures.h"
#include "probe.h"

namespace bench {
namespace {

constexpr int64_t kDefaultTracedSteps = 3;
constexpr double kLoadingSeconds = 600;  // a rank may have to download its data

/// Where a rank runs, and with how many threads.
struct Seat {
  std::string device;
  io::ThreadCount threads;
  std::vector<size_t> sharers;  // the ranks that have the same cores, with itself
};

Seat seat_of(const Request& request, Group& group) {
  Seat seat{request.spec.device, {request.spec.threads, request.threads_from}};
  const std::vector<std::string> keys = group.gather(io::affinity_key());
  for (size_t rank = 0; rank < keys.size(); ++rank) {
    if (keys[rank] == keys[group.shard().rank]) seat.sharers.push_back(rank);
  }
  if (request.share_cores) seat.threads = io::default_threads(std::ssize(seat.sharers));
  const std::vector<std::string>& devices = request.rank_devices;
  // A launcher may show each rank only its own GPU.
  if (!devices.empty()) seat.device = devices[group.local().rank % devices.size()];
  return seat;
}

/// One case from its data to its verdict. It fills in `result` as it goes, so a failure leaves what came
/// before.
class Run {
 public:
  Run(const Request& request, const Seat& seat, Device& device, Group& group, Observer& observer,
      Result& result)
      : request_(request),
        seat_(seat),
        device_(device),
        group_(group),
        observer_(observer),
        result_(result),
        spec_(result.spec),
        summary_(result.summary),
        model_(find_model(spec_.model)) {
    spec_.threads = seat.threads.threads;
    result.threads_from = seat.threads.source;
  }

  void execute() {
    configure_process(spec_);
    result_.machine = describe_machine(device_);
    group_.set_timeout(std::max(request_.timeout_s, kLoadingSeconds));
    prepare_together();
    group_.set_timeout(request_.timeout_s);
    train();
    network_.reset();
    if (!result_.finished() || (!request_.list_operators && request_.places.trace.empty())) return;
    if (spec_.ranks > 1) {
      trace();  // a failure has to end the others, which would wait for this one
    } else {
      attempt(kOutputFailed, "the trace", [&] { trace(); });
    }
  }

 private:
  /// A file may be missing on one machine only, and then every rank has to stop.
  void prepare_together() {
    std::string problem;
    try {
      load_data();
      network_ = build_network(result_.notes);
      describe_model();
    } catch (const Error& error) {
      if (spec_.ranks == 1 || error.status() != Exit::bad_input) throw;
      problem = error.what();
    }
    const std::vector<std::string> problems = group_.gather(problem);
    for (size_t rank = 0; rank < problems.size(); ++rank) {
      if (!problems[rank].empty())
        throw Error(rank == 0 ? problems[0] : fmt::format("on rank {}, {}", rank, problems[rank]));
    }
  }

  void load_data() {
    const double began_s = steady_s();
    data_ = model_.load(spec_, request_.places);
    for (Split* split : {&data_.train, &data_.test})
      *split = split->first(spec_.limit.value_or(split->count()));
    summary_.load_s = steady_s() - began_s;
    spec_.data_digest = data_.digest;
    result_.notes.insert(result_.notes.end(), data_.notes.begin(), data_.notes.end());
    fit_batch(spec_, data_.train.count(), result_.notes);
    const int64_t steps = (data_.train.count() + spec_.global_batch() - 1) / spec_.global_batch();
    if (spec_.epochs && spec_.window_end > steps * *spec_.epochs)
      throw Error(fmt::format("--window is outside the run's {}; move it or run longer",
                              counted(steps * *spec_.epochs, "step")));
  }

  std::shared_ptr<Network> build_network(std::vector<Note>& notes) {
    torch::manual_seed(spec_.seed);
    std::shared_ptr<Network> network = model_.build(spec_, request_.places, data_);
    if (!request_.places.init.empty()) load_weights(*network, request_.places.init);
    for (const Note& note : network->notes()) notes.push_back(note);
    probe_ = probe_network(*network, data_, spec_, notes);
    if (!group_.leads()) torch::manual_seed(spec_.seed + group_.shard().rank);  // dropout of its own
    return network;
  }

  void describe_model() {
    result_.model = {.title = model_.title.empty() ? spec_.model : model_.title,
                     .revision = model_.revision,
                     .metric = model_.metric};
    for (const torch::Tensor& parameter : network_->parameters())
      result_.model.parameters += parameter.numel();
    for (const auto& [module, layer] : probe_.survey)
      result_.model.flops_per_sample += layer.flops_per_sample;
    if (const std::string& file = request_.places.model; !file.empty())
      spec_.model_digest = io::sha256(io::read_file(file, SIZE_MAX)).substr(0, 12);
    const auto caveat = network_->tuning_caveat();
    if (caveat && spec_.engine == "tuned" && device_.runs_host_kernels() && spec_.trains())
      result_.notes.push_back({"not_fused", *caveat});
  }

  void train() {
    const double racing_s = race_layouts();
    Engine engine(*network_, data_, spec_, device_, group_, layout_);
    spec_.warmup = engine.warmup_steps();
    if (spec_.precision == "fp32") spec_.precision = network_->precision();
    if (!request_.places.pictures.empty() && group_.leads()) engine.keep_weights_at(request_.picture_steps);
    const std::unique_ptr<Timeline> timeline = device_.make_timeline();
    Monitor monitor(device_.open_sensor());
    summary_.startup_s = steady_s() - request_.launched_s - *summary_.load_s - racing_s;
    observer_.started(result_);

    const Rig rig{*timeline, monitor, observer_, group_, request_.log_every};
    warm_up(engine, rig, result_);
    *summary_.warmup_s += racing_s;
    RankResult own;
    const RunEpochs timed_epochs = [&](Job& job) {
      const io::CpuUsage before = io::cpu_usage();
      const double began_s = steady_s();
      PauseWatch pauses;
      own = run_epochs(job, rig, result_);
      note_pause(result_, pauses.stop());
      summarise(result_);
      const io::CpuUsage usage = usage_since(before);
      note_doubts(result_, usage, steady_s() - began_s, std::ssize(seat_.sharers));
      result_.optimisations = engine.optimisations();
    };
    if (spec_.command == "profile") {
      profile_layers(engine, *network_, probe_.survey, device_, timed_epochs, result_);
      thin_steps(result_);
    } else {
      timed_epochs(engine);
    }

    summary_.peak_memory_bytes = io::peak_resident_bytes();
    summary_.peak_device_memory_bytes = device_.peak_memory_bytes();
    monitor.report(result_);
    judge_learning(result_, data_.chance, data_.learned);
    note_skipped_steps(engine.skipped_steps().value_or(0));
    note_library_kernels(engine);
    own.device = seat_.device;
    gather_ranks(result_, own, group_);
    group_.set_timeout(INFINITY);  // what is left, each does alone
    rate_work();
    observer_.measured(result_);
    if (group_.leads()) add_extras(engine);
  }

  void add_extras(Engine& engine) {
    if (!request_.places.save.empty()) attempt(kOutputFailed, "the weights", [&] { save(*network_); });
    if (!request_.places.pictures.empty())
      attempt(kOutputFailed, "the pictures", [&] { write_pictures(engine, data_, request_, result_); });
    attempt("no_ceiling", "the share of the ceiling", [&] { rate_against_ceiling(); });
    if (summary_.steps > 0 && result_.status != Status::diverged && !result_.has_note(kPaused))
      attempt("no_verdict", "the verdict", [&] { diagnose(engine); });
  }

  /// What fails after the measuring costs only itself.
  void attempt(const char* code, const char* what, const Step& extra) {
    try {
      extra();
    } catch (const std::exception& error) {
      result_.notes.push_back(
          {code, fmt::format("the figures stand, without {}: {}", what, failure_note(error, spec_).text)});
    }
  }

  /// Returns the seconds that it took, which are part of warm-up.
  double race_layouts() {
    const double began_s = steady_s();
    const LayoutChoice choice = choose_layout(*network_, data_, spec_, device_, group_);
    layout_ = choice.layout;
    if (choice.note) result_.notes.push_back(*choice.note);
    return steady_s() - began_s;
  }

  void diagnose(Engine& engine) {
    const bool queued = device_.queue_depth() > 1;
    const int64_t least = probe_.least_batch;
    const bool can_shrink = least == 1 || least * spec_.ranks < spec_.global_batch();
    name_bottleneck(
        result_,
        {queued || can_shrink ? engine.probe_host_s(queued ? spec_.batch_size : least) : 0, queued, least});
    if (!queued || !result_.profile) return;
    Watcher as_profiled;  // which takes the step out of its graph
    const Scoped<Watcher*> watching(active_watcher, &as_profiled);
    judge_profile(result_, engine.probe_host_s(spec_.batch_size));
  }

  void note_library_kernels(const Engine& engine) {
    if (spec_.engine != "tuned" || summary_.steps == 0 || engine.used_own_kernels()) return;
    if (std::ranges::count(result_.notes, "not_fused", &Note::code) > 0) return;
    result_.notes.push_back(
        {"no_own_kernels",
         "no kernel of bench's own was used, so all the arithmetic was LibTorch's; bench's "
         "are for fp32 on a CPU with AVX2, AVX-512 or NEON"});
  }

  /// The other ranks on these cores are not other load.
  io::CpuUsage usage_since(const io::CpuUsage& before) {
    group_.any(false);  // independent ranks end apart
    io::CpuUsage usage = io::cpu_usage().since(before);
    std::vector<double> own_s(spec_.ranks);
    own_s[group_.shard().rank] = std::exchange(usage.own_s, 0);
    group_.sum(own_s);
    for (const size_t rank : seat_.sharers) usage.own_s += own_s[rank];
    return usage;
  }

  void rate_work() {
    rate_arithmetic(result_, std::nullopt);
    if (!summary_.samples_per_s) return;
    if (spec_.num_steps)
      summary_.tokens_per_s = *summary_.samples_per_s * static_cast<double>(*spec_.num_steps);
    if (const auto bytes = network_->bytes_per_flop())
      summary_.modelled_bytes_per_s = *summary_.flops_per_s * *bytes;
  }

  /// Winograd's F(4x4, 3x3) does a quarter of the products. LibTorch's operators on a CPU do them all.
  void rate_against_ceiling() {
    if (summary_.flops_per_s.value_or(0) == 0) return;
    double least_share = 1;
    for (const auto& [module, layer] : probe_.survey) {
      if (spec_.engine == "tuned" || !device_.runs_host_kernels())
        least_share -= 0.75 * static_cast<double>(layer.reducible_flops) /
                       static_cast<double>(result_.model.flops_per_sample);
    }
    const double least_flops_per_s = least_share * *summary_.flops_per_s / static_cast<double>(spec_.ranks);
    rate_arithmetic(result_, ceilings_after(result_, least_flops_per_s, device_), least_share);
  }

  /// A few are how the loss scale is found. Many mean that the optimizer's work is missing from the times.
  void note_skipped_steps(int64_t skipped) {
    if (skipped == 0) return;
    result_.notes.push_back(
        {"steps_skipped",
         fmt::format("fp16 loss scaling skipped {} of {}", skipped, counted(summary_.steps, "update")),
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
    const std::shared_ptr<Network> network = build_network(again.notes);
    Engine engine(*network, data_, again.spec, device_, group_, layout_);
    const std::unique_ptr<Timeline> timeline = device_.make_timeline();
    Observer nobody;
    Monitor no_sensor;
    const Rig rig{*timeline, no_sensor, nobody, group_};
    warm_up(engine, rig, again);
    const RunEpochs epochs = [&](Job& job) { run_epochs(job, rig, again); };
    std::vector<Operator> operators =
        trace_steps(engine, *network, device_, epochs, spec_.window_begin.value_or(0),
                    group_.leads() ? request_.places.trace : "");
    if (request_.list_operators) result_.operators = std::move(operators);
  }

  const Request& request_;
  Seat seat_;
  Device& device_;
  Group& group_;
  Observer& observer_;
  Result& result_;
  Spec& spec_;
  Summary& summary_;
  const Model& model_;
  Data data_;
  std::shared_ptr<Network> network_;
  NetworkProbe probe_;
  Layout layout_ = Layout::channels_last;
};

template <class Work>
Result guarded(const Request& request, const Work& work) {
  Result result{.spec = request.spec, .notes = request.notes, .threads_from = request.threads_from};
  try {
    work(result);
  } catch (const std::exception& error) {
    const bool lost = dynamic_cast<const RankLost*>(&error) != nullptr;
    if (dynamic_cast<const Error*>(&error) != nullptr && !lost && result.epochs.empty()) throw;
    result.status = Status::failed;
    result.notes.push_back(failure_note(error, result.spec));
    if (result.summary.steps == 0) summarise(result);
  }
  return result;
}

}  // namespace

Result run(const Request& request, Group& group, Observer& observer) {
  return guarded(request, [&](Result& result) {
    const Seat seat = seat_of(request, group);
    const std::unique_ptr<Device> device = open_device(seat.device);
    if (request.spec.method) {
      run_function(request, *device, observer, result);
    } else {
      Run(request, seat, *device, group, observer, result).execute();
    }
  });
}

Result run(const Request& request, Device& device, Group& group, Observer& observer) {
  return guarded(request, [&](Result& result) {
    if (request.spec.method) {
      run_function(request, device, observer, result);
    } else {
      Run(request, seat_of(request, group), device, group, observer, result).execute();
    }
  });
}

}  // namespace bench
