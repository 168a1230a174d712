#pragma once

#include <functional>

#include "bench/core/hardware.h"
#include "bench/core/observer.h"
#include "options.h"

namespace bench::cli {

/// What planning needs to know of the machine.
struct Host {
  int64_t cores = 1;
  std::vector<std::string> cpu_features;
  std::function<const GpuSurvey&()> gpus;  // called only if a GPU is wanted
};

Host this_host(Executor& executor);

struct Placement {
  std::string device;  // cpu or cuda:N
  std::optional<Gpu> gpu;
  std::vector<Note> notes;
};

/// Resolves one value of --device.
Placement place(const Flag& device, const Host& host);

enum class Support { native, emulated, absent };
Support support_for(const std::string& precision, const Placement& placement, const Host& host);

/// The training steps that a planned run takes, unless --time ends it sooner.
int64_t most_steps(const Spec& spec);

std::vector<Choice> precision_choices();
std::vector<Choice> model_choices();
std::vector<Choice> dataset_choices();

/// One Request for each distinct case, with every default resolved. Does no work, and throws Error for
/// whatever cannot work.
std::vector<Request> plan(const CaseOptions& options, const Places& places, const Host& host);

}  // namespace bench::cli
