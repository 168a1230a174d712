#include "bench/results/result.h"

#include <algorithm>
#include <random>

namespace bench {

void LayerTime::add(const LayerTime& other) {
  forward_s += other.forward_s;
  backward_s += other.backward_s;
  flops_per_sample += other.flops_per_sample;
  parameters += other.parameters;
  if (other.saved_bytes) saved_bytes = saved_bytes.value_or(0) + *other.saved_bytes;
}

bool Result::has_note(std::string_view code) const {
  return std::ranges::count(notes, code, &Note::code) > 0;
}

std::optional<std::string> Result::timing_fault() const {
  for (const char* code : {kExceedsPeak, kPaused}) {
    if (has_note(code)) return code;
  }
  return std::nullopt;
}

double Result::share_of_price() const {
  if (spec.device.is_cpu() || machine.gpu_count < 1) return 1;
  return static_cast<double>(spec.ranks) / static_cast<double>(machine.gpu_count);
}

Reading Result::samples_per_price(double hourly) const {
  return summary.samples_per_s ? Reading(3600 * *summary.samples_per_s / (hourly * share_of_price()))
                               : std::nullopt;
}

std::string new_id() {
  std::random_device random;
  return fmt::format("{:08x}{:08x}", random(), random());
}

}  // namespace bench
