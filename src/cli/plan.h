#pragma once

#include <functional>

#include "bench/core/hardware.h"
#include "bench/core/observer.h"
#include "bench/io/host.h"
#include "options.h"

namespace bench::cli {

/// What planning needs to know of the machine.
struct Host {
  std::function<io::ThreadCount(int64_t ranks)> threads;  // of each rank, by default
  std::vector<std::string> cpu_features;
  std::function<const GpuSurvey&()> gpus;  // called only if a GPU is wanted
  std::optional<int64_t> launched_ranks;
};

Host this_host(Executor& executor);

struct Placement {
  std::string device;  // cpu or cuda:N
  std::optional<Gpu> gpu;
  std::vector<Note> notes;
  std::vector<std::string> gpus;  // that ranks may take, from `device` on
  bool all_wanted = false;        // they were named, so there is a rank for each by default
};

/// Resolves one value of --device.
Placement place(const Flag& device, const Host& host);

std::string why_no_gpu(const GpuSurvey& survey);

enum class Support { native, emulated, absent };
Support support_for(const std::string& precision, const Placement& placement, const Host& host);

/// The most training steps that a planned run can take, as far as is known before its data is read.
int64_t most_steps(const Spec& spec);

std::vector<Choice> precision_choices();
std::vector<Choice> model_choices();
std::vector<Choice> dataset_choices();

/// Replaces each case by one for every model, preset, value of a model's flag, and data set.
void plan_models(std::vector<Request>& cases, const CaseOptions& options);
/// What results call the user's file: its name without the folder, with a dot to tell it from bench's own.
std::string own_name(const std::string& given);
Error not_for(const Flag& flag, const Spec& spec, const std::string& takers);

/// One Request for each distinct case, with every default resolved. Does no work, and throws Error for
/// whatever cannot work.
std::vector<Request> plan(const CaseOptions& options, const Places& places, const Host& host,
                          const std::string& command = "train");

}  // namespace bench::cli
