#pragma once

#include <fmt/format.h>

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "bench/base/collective.h"
#include "bench/results/kernel_trial.h"
#include "bench/results/spec.h"

namespace bench {

/// A figure that may not have been measured. JSON has null for none, and for a value that is not finite.
using Reading = std::optional<double>;

enum class Status { ok, stalled, diverged, failed, interrupted };
std::string to_string(Status status);

struct Note {
  std::string code;
  std::string text;
  bool doubtful = false;  // the timings or their label may mislead; --strict fails on it
  std::string detail;     // for stderr alone, such as the names of the user's files; it is never saved
};

template <class... Parts>
void add_note(std::vector<Note>& notes, const char* code, fmt::format_string<const Parts&...> text,
              const Parts&... parts) {
  notes.push_back({code, fmt::format(text, parts...)});
}
template <class... Parts>
void add_warning(std::vector<Note>& notes, const char* code, fmt::format_string<const Parts&...> text,
                 const Parts&... parts) {
  notes.push_back({code, fmt::format(text, parts...), /*doubtful=*/true});
}

/// The codes of notes that other code acts on.
inline constexpr const char* kPaused = "paused";
inline constexpr const char* kExceedsPeak = "exceeds_peak";
inline constexpr const char* kOutputFailed = "output_failed";
inline constexpr const char* kOutOfMemory = "out_of_memory";
inline constexpr const char* kNotJudged = "learning_not_judged";
inline constexpr const char* kLongRun = "long_run";
inline constexpr const char* kCpuFallback = "cpu_fallback";
inline constexpr const char* kTimeLimit = "time_limit";

struct Tool {
  std::string name;
  std::string version;
  std::string commit;
};

struct Machine {
  std::string cpu;
  int64_t cores = 0;
  int64_t memory_bytes = 0;
  std::string os;
  std::optional<std::string> gpu;  // the one that ran this case
  std::optional<int64_t> gpu_memory_bytes;
  int64_t gpu_count = 0;
  std::optional<std::string> driver;
  std::optional<std::string> cuda;
  std::optional<std::string> cudnn;
  std::string libtorch;
  std::string compiler;
  std::string build_type;
  std::string allocator;
  std::string bench;                   // version and commit of the build that ran this case
  std::optional<std::string> host_id;  // a hash, the same for all runs on one host
  Reading quota_cores;                 // where the cgroup allows less CPU time than the cores have
  std::optional<std::string> gpu_id;   // a hash of the GPU's UUID
};

struct ModelFacts {
  std::string title;
  int64_t parameters = 0;
  int64_t flops_per_sample = 0;
  int64_t revision = 0;
  std::string metric = "accuracy";      // or perplexity, loss, psnr, relative_error
  std::optional<int64_t> instructions;  // of a CasADi function
  std::optional<int64_t> vocabulary;    // of a language model
  std::optional<int64_t> trainable_parameters;
};

struct Epoch {
  int64_t epoch = 0;  // from 1
  double lr = 0;
  int64_t steps = 0;
  int64_t samples = 0;
  bool complete = false;
  Reading train_loss;
  Reading train_accuracy;
  Reading test_loss;
  Reading test_accuracy;
  double data_s = 0;
  double transfer_s = 0;
  double compute_s = 0;
  double other_s = 0;
  double train_s = 0;
  Reading test_s;  // with the validation pass
  Reading comm_s;  // only where ranks exchange gradients
  Reading valid_loss;
  // The model's own metric.
  Reading train_metric;
  Reading valid_metric;
  Reading test_metric;
  Reading shuffle_s;  // before train_s began; only where the data is resident
};

/// The bytes that one rank needs, worked out from the model's shape and the recipe.
struct MemoryAccount {
  int64_t weights = 0;
  int64_t gradients = 0;
  int64_t optimizer_state = 0;
  int64_t activations = 0;
};

struct Summary {
  int64_t samples = 0;
  int64_t steps = 0;
  Reading samples_per_s;
  Reading flops_per_s;
  Reading tokens_per_s;
  Reading modelled_bytes_per_s;
  Reading ceiling_flops_per_s;  // the matrix rate that `bench devices` measured
  Reading ceiling_share;
  Reading data_s;
  Reading transfer_s;
  Reading compute_s;
  Reading comm_s;
  Reading other_s;
  Reading train_s;
  Reading test_s;
  Reading step_ms_median;
  Reading step_ms_p95;
  Reading latency_ms_p50;
  Reading latency_ms_p95;
  Reading latency_ms_p99;
  // Where the run ended.
  Reading train_metric;
  Reading valid_metric;
  Reading test_metric;
  Reading best_train_accuracy;
  Reading best_test_accuracy;
  Reading time_to_target_s;  // train_s up to the first epoch that reached the Spec's target_accuracy
  bool learned = false;      // ended clearly above chance
  Reading startup_s;
  Reading load_s;
  Reading warmup_s;
  std::optional<int64_t> peak_memory_bytes;
  std::optional<int64_t> peak_device_memory_bytes;
  std::optional<int64_t> slowest_rank;
  Reading compile_s;
  Reading max_error;         // against CasADi
  Reading mfu;               // flops_per_s over peak_flops_per_s
  Reading peak_flops_per_s;  // the published dense rate of the ranks' GPUs, in this precision
  std::optional<std::string> peak_source;
  std::optional<std::string> attention;  // the backend that ran
  Reading samples_per_price;
  Reading figure;         // of `bench ab --metric`
  Reading padding_share;  // of the tokens, which a mask hides and tokens_per_s leaves out
  std::optional<MemoryAccount> memory;
};

struct RankResult {
  int64_t rank = 0;
  std::string device;
  std::string hardware;
  int64_t samples = 0;
  Reading samples_per_s;  // over the time that it did not wait for the others
  Reading comm_s;
  std::optional<int64_t> peak_memory_bytes;
};

/// Among the optimisations: the tuned engine had a loader.
inline constexpr const char* kStreamedData = "streamed-data";
inline constexpr const char* kComputeBound = "compute";

struct Verdict {
  std::string bound;  // data, transfer, communication, overhead or compute
  std::string evidence;
  std::string advice;  // the flag to try next
};

/// Over the training passes.
struct Telemetry {
  std::optional<std::string> source;  // NVML or RAPL
  Reading energy_j;
  Reading joules_per_sample;
  Reading power_w;
  Reading clock_mhz;
  Reading memory_clock_mhz;
  Reading temperature_c;
  std::optional<std::vector<std::string>> throttle_reasons;
};

/// A row of the profile, with its children counted in. Times are means over the profiled steps.
struct LayerTime {
  std::string name;
  std::string type;
  double forward_s = 0;
  double backward_s = 0;
  int64_t flops_per_sample = 0;
  int64_t parameters = 0;
  std::vector<int64_t> output_shape;
  std::vector<LayerTime> children;
  std::optional<int64_t> saved_bytes;  // that a rank keeps for the backward pass of one batch

  /// Adds another's times and counts to its own.
  void add(const LayerTime& other);

  /// The type of a row that is no layer, such as the optimizer's.
  static constexpr const char* kPhase = "phase";
};

struct Profile {
  int64_t steps = 0;
  double step_s = 0;
  Reading unprofiled_step_s;
  Reading overhead;         // as a fraction
  bool host_bound = false;  // the rows show how long the host took to queue each layer
};

/// Marks a trace as bench's.
inline constexpr const char* kTraceStart = R"({"writer": "bench",)";

/// For one traced step.
struct Operator {
  std::string name;
  double calls = 0;
  double self_s = 0;
};

/// One run of one case. Everything that prints or compares is a function of these.
struct Result {
  Status status = Status::ok;
  std::string case_id;  // stands for the Spec that was asked for, which `spec` may have adjusted
  int64_t repeat = 0;
  Spec spec;  // as it ran: the plan, with the digests, batch size, threads and warm-up that the run found
  Machine machine;
  ModelFacts model;
  std::vector<std::string> optimisations;
  std::vector<KernelTrial> kernels;
  std::vector<Epoch> epochs;
  std::vector<double> step_loss;
  std::vector<double> step_ms;
  std::vector<double> latency_ms;  // from `bench infer`, for each whole batch
  Summary summary;
  std::vector<RankResult> ranks;
  std::optional<Verdict> verdict;
  Telemetry telemetry;
  std::optional<Profile> profile;
  std::vector<LayerTime> layers;
  std::vector<Operator> operators;
  std::vector<Note> notes;
  std::optional<std::string> threads_from;  // --threads, or an io::ThreadCount's source
  std::optional<std::string> run_id;
  std::optional<std::string> ab_id;     // shared by all runs of one `bench ab`, whose rounds are pairs
  std::optional<int64_t> planned_runs;  // in the command that made it
  int64_t step_stride = 1;              // the three series hold every so-manyth step
  std::optional<std::string> date;      // when it ended, as utc_now() gives it
  Reading price;                        // of the whole machine for an hour
  Reading most_samples_per_s;           // that its GPUs and the algorithm allow
  std::optional<bool> device_given;     // by --device, rather than by default
  bool last_pair = false;               // of an `ab` whose budget ended with it
  std::optional<std::string> currency;  // of the price
  std::vector<Traffic> collectives;     // rank 0's, over the training passes

  /// The run did all the work that was asked of it, so its speed can be set beside another's.
  bool finished() const { return status == Status::ok || status == Status::stalled; }
  bool has_note(std::string_view code) const;
  /// The code of the warning that says why its times are wrong, if they are.
  std::optional<std::string> timing_fault() const;
  /// A rate of a part of the run, or none if it is impossible.
  Reading if_possible(Reading samples_per_s) const {
    return most_samples_per_s && samples_per_s > most_samples_per_s ? std::nullopt : samples_per_s;
  }
  /// Of the machine's price: a run on one of eight GPUs is charged an eighth.
  double share_of_price() const;
  Reading samples_per_price(double hourly) const;
};

/// For a `run_id` or an `ab_id`.
std::string new_id();

}  // namespace bench
