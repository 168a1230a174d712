#include "display.h"

#include <cmath>
#include <map>

#include "bench/base/ranges.h"
#include "wording.h"

namespace bench::report {

std::string Display::rate(Reading value) const {
  return !full() && value && std::isfinite(*value) ? three_digits(*value) : report::rate(value);
}

std::string Display::warnings(const std::set<std::string>& codes) const {
  return full() || codes.empty() ? warnings_text(codes) : " (" + warnings_in_words(codes) + ")";
}

std::string warnings_in_words(const std::set<std::string>& codes) {
  // Any other code reads well enough with spaces.
  static const std::map<std::string, const char*> phrases = {
      {"batch_reduced", "the batch was cut to fit the data"},
      {"batch_unclear", "time steps may be counted as samples"},
      {"built_with_o1", "built with -O1"},
      {kCpuFallback, "NOT ON A GPU"},
      {"drift", "the speed drifted"},
      {"duplicate_runs", "some runs are there twice"},
      {kExceedsPeak, "faster than the GPU can be, so mistimed"},
      {"few_steps", "too few steps to trust"},
      {"gpu_shared", "another program used the GPU"},
      {"gpu_throttled", "heat or power slowed the GPU"},
      {"kernel_fault", "a faulty kernel was left out"},
      {"lstm_without_cudnn", "the LSTM ran without cuDNN"},
      {"not_finite", "its outputs were not finite"},
      {"other_formats", "some images were left out"},
      {"other_load", "other programs used the cores"},
      {kOutOfMemory, "out of memory"},
      {"oversubscribed", "more threads than cores"},
      {"own_autocast", "the model chooses its own precision"},
      {kPaused, "a run was paused, and does not count"},
      {"poor_scaling", "its GPUs scale poorly together"},
      {"precision_emulated", "the precision was emulated"},
      {"profile_host_bound", "the profile shows launch time"},
      {"scaling_failed", "training on all its GPUs failed"},
      {"shared_process", "runs shared their processes"},
      {"stalled", "it did not learn"},
      {"step_reduced", "the step was cut to fit the data"},
      {"steps_skipped", "loss scaling skipped many updates"},
      {"throttled", "a CPU quota held it back"},
      {"too_small", "too small to keep the GPU busy"},
      {"unfused_attention", "attention ran unfused"},
      {"unique_words", "nearly every word of the text is new"}};
  return join(mapped(codes,
                     [](const std::string& code) {
                       return phrases.contains(code) ? phrases.at(code) : replace_all(code, "_", " ");
                     }),
              "; ");
}

}  // namespace bench::report
