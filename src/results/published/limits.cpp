#include "limits.h"

#include "bench/base/ranges.h"
#include "figures.h"

namespace bench::published {
namespace {

bool is_geforce(const std::string& gpu) { return gpu.find("GeForce") != std::string::npos; }

/// GeForce cards have been measured at 15% above their rating, and the others boost by less.
double room_for(const std::string& gpu) { return is_geforce(gpu) ? 1.25 : 1.1; }

double limit_of(Kind kind, const std::string& gpu) {
  constexpr double kRoomForUnlisted = 4;
  const auto figure = figure_of(kind, gpu, Precision::fp16);
  return figure ? room_for(gpu) * figure->value : kRoomForUnlisted * highest(kind);
}

}  // namespace

double most_flops_per_s(const std::string& gpu, Precision precision) {
  // With 16-bit sums, a GeForce card does fp8 at twice its rating again.
  if (precision == Precision::fp8) return limit_of(Kind::peak, gpu) * (is_geforce(gpu) ? 4 : 2);
  // No listed GPU does TF32 or float32 at more than half of its 16-bit rate.
  return limit_of(Kind::peak, gpu) * (is_32_bit(precision) ? 0.5 : 1);
}

/// A cache serves a part of any copy.
double most_bytes_per_s(const std::string& gpu) { return 1.2 * limit_of(Kind::memory, gpu); }

/// No listed GPU has a faster link than PCIe 6.0 x16. Any other is allowed twice what Grace's NVLink carries.
double most_host_bytes_per_s(const std::string& gpu) {
  return figure_of(Kind::peak, gpu, Precision::fp16) ? 128e9 : 900e9;
}

Reading most_samples_per_s(const Result& run, double least_share) {
  const double flops = least_share * static_cast<double>(run.model.flops_per_sample);
  if (!run.machine.gpu || !(flops > 0)) return std::nullopt;
  // The user's own model may choose 16 bits for itself.
  const Precision precision =
      run.spec.model_digest && !is_16_bit(run.spec.precision) ? Precision::fp16 : run.spec.precision;
  const auto rate_of = [&](const std::string& gpu) { return most_flops_per_s(gpu, precision) / flops; };
  double total = run.ranks.empty() ? static_cast<double>(run.spec.ranks) * rate_of(*run.machine.gpu) : 0;
  for (const RankResult& rank : run.ranks) total += rate_of(rank.hardware);
  return total;
}

void warn_if_above_peak(Result& run) {
  const Reading speed = run.summary.samples_per_s;
  if (!speed || run.if_possible(speed) || run.has_note(kExceedsPeak)) return;
  add_warning(run.notes, kExceedsPeak,
              "the rate exceeds the peak of the {}, so the timing is wrong and the run counts in no table or "
              "verdict; check the GPU with 'bench verify' and 'bench health'",
              run.machine.gpu.value_or("GPU"));
}

bool is_possible(const Ceilings& ceilings) {
  const std::optional<std::string>& gpu = ceilings.machine.gpu;
  if (!gpu) return true;
  const auto is_too_high = [&](const MatrixRate& rate) {
    return rate.flops_per_s > most_flops_per_s(*gpu, rate.precision);
  };
  return std::ranges::none_of(ceilings.matrix, is_too_high) &&
         ceilings.memory_bytes_per_s <= most_bytes_per_s(*gpu) &&
         ceilings.transfer_bytes_per_s <= most_host_bytes_per_s(*gpu);
}

}  // namespace bench::published
