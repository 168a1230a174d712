// Does it compute the right bits, and as fast as it should?
#include "base/stats/summary.h"
#include "bench/base/text.h"
#include "checks.h"
#include "results/published/figures.h"
#include "results/published/limits.h"

namespace bench::health {
namespace {

/// Rounding to bf16 gives about 0.01.
constexpr double kMostProductError = 0.05;

HealthCheck products(const DeviceStress& device) {
  if (device.product_error > kMostProductError) {
    return judged("products", Outcome::failed,
                  fmt::format("the first is wrong, with a relative error of {:.2g}", *device.product_error),
                  fmt::format("at most {:g}", kMostProductError), kReplace);
  }
  return bit_check("products", device.products, "in " + to_string(device.precision));
}

HealthCheck memory(const DeviceStress& device) {
  const auto tested = static_cast<double>(device.tested_bytes);
  const bool cut_short = tested < 0.8 * static_cast<double>(device.offered_bytes);
  HealthCheck check = bit_check("memory", device.patterns, "blocks read from " + bytes_text(tested));
  if (cut_short) {
    check.figure += fmt::format(" (a longer --time covers up to {})",
                                bytes_text(static_cast<double>(device.offered_bytes)));
  }
  return check;
}

bool is_possible(const DeviceStress& gpu) {
  return std::max(gpu.start_flops_per_s, gpu.hot_flops_per_s) <=
         published::most_flops_per_s(gpu.kind, gpu.precision);
}

/// A sound GPU at its power limit can lose over a quarter of its clock, and a CPU its turbo.
HealthCheck heat(const DeviceStress& device, bool is_gpu) {
  if (!device.start_flops_per_s)
    return judged("heat", Outcome::unread, "too few products to tell start from end", "", "raise --time");
  const bool only_capped =
      device.throttling && device.throttling->size() == 1 && device.throttling->front().reason == "power_cap";
  const double least = !is_gpu || only_capped ? 0.7 : 0.85;
  const double kept = *device.hot_flops_per_s / *device.start_flops_per_s;
  return judged(
      "heat", outcome_of(kept, least, is_gpu ? 0.5 : 0),
      fmt::format("{} at the start and {} when hot{}, which is {:.0f}%",
                  flops_text(*device.start_flops_per_s), flops_text(*device.hot_flops_per_s),
                  device.temperature_c ? fmt::format(" ({:.0f} C)", *device.temperature_c) : "", 100 * kept),
      fmt::format("{:.0f}% or more", 100 * least),
      is_gpu ? "check its cooling"
             : "check the cooling; in a virtual machine, a neighbour may share the core");
}

/// A hot GPU is held to the fastest. Cores differ more, and from moment to moment, so one at its best is held
/// to the others' median.
std::optional<HealthCheck> siblings(const DeviceStress& device, const std::vector<DeviceStress>& all,
                                    bool is_gpu) {
  const auto rate = is_gpu ? &DeviceStress::hot_flops_per_s : &DeviceStress::best_flops_per_s;
  std::vector<double> others;
  for (const DeviceStress& other : all) {
    if (other.device != device.device && other.kind == device.kind && other.*rate &&
        (!is_gpu || is_possible(other)))
      others.push_back(*(other.*rate));
  }
  if (others.empty()) return std::nullopt;
  const double usual = stats::quantile(others, is_gpu ? 1 : 0.5);
  const double share = *(device.*rate) / usual;
  const double least = is_gpu ? 0.9 : 0.7;
  return judged("siblings", outcome_of(share, least, is_gpu ? 0.8 : 0),
                fmt::format("{:.0f}% of the {} of the {}", 100 * share, flops_text(usual),
                            is_gpu ? "fastest other GPU" : "median other core"),
                fmt::format("{:.0f}% or more", 100 * least),
                is_gpu ? "it will hold back every job that includes it; leave it out, or have it replaced"
                       : "it will hold back every thread; leave it out with taskset, or change machines");
}

/// Like with like: the hot rate with a sustained figure, and otherwise the first with a short run's.
HealthCheck against_published(const DeviceStress& gpu) {
  using enum published::Kind;
  auto figure = published::figure_of(sustained, gpu.kind, gpu.precision);
  const bool hot = figure.has_value();
  if (!hot) figure = published::figure_of(matrix, gpu.kind, gpu.precision);
  const double ours = hot ? *gpu.hot_flops_per_s : gpu.start_flops_per_s.value_or(*gpu.hot_flops_per_s);
  const std::string text = flops_text(ours) + (hot ? " when hot" : " at the start");
  if (!figure) {
    return judged("published rate", Outcome::unread,
                  fmt::format("{}, and bench lists no measured figure for the {}", text, gpu.kind), "",
                  "compare it with another of its kind");
  }
  // A card that lives on its slot's power is capped at once by products as large as ours.
  const double least = hot ? 0.7 : gpu.condition.default_power_limit_w.value_or(100) < 100 ? 0.4 : 0.6;
  return judged("published rate", outcome_of(ours / figure->value, least),
                fmt::format("{}, which is {:.0f}%", text, 100 * ours / figure->value),
                fmt::format("{:.0f}% or more of the {} published by others for the {} ({})", 100 * least,
                            flops_text(figure->value), figure->subject, published::provenance(*figure)),
                "see its power limit and throttling, and ask whether its clocks are locked or it is shared");
}

}  // namespace

HealthCheck bit_check(const char* name, const BitCheck& bits, const std::string& what) {
  // With none, it was the comparison that went wrong, or a read that does not repeat.
  const std::string flips =
      bits.flipped_bits > 0 ? ", the first by " + counted(bits.flipped_bits, "flipped bit") : "";
  return judged(name, bits.differed > 0 ? Outcome::failed : Outcome::passed,
                fmt::format("{} of {} {} differed{}", with_commas(static_cast<double>(bits.differed)),
                            with_commas(static_cast<double>(bits.compared)), what, flips),
                "none, bit for bit", std::string("it corrupts numbers silently; ") + kReplace);
}

Checks load_checks(const DeviceStress& device, const std::vector<DeviceStress>& all, bool is_gpu) {
  Checks checks;
  if (device.products.compared > 0) checks.push_back(products(device));
  if (device.patterns.compared > 0) checks.push_back(memory(device));
  if (!device.hot_flops_per_s) return checks;
  if (is_gpu && !is_possible(device)) {
    checks.push_back(
        mistimed("published rate", flops_text(published::most_flops_per_s(device.kind, device.precision))));
    return checks;
  }
  checks.push_back(heat(device, is_gpu));
  if (const auto check = siblings(device, all, is_gpu)) checks.push_back(*check);
  if (is_gpu) checks.push_back(against_published(device));
  return checks;
}

}  // namespace bench::health
