#include "command.h"

#include "backends/backends.h"
#include "bench/base/clock.h"
#include "bench/base/text.h"
#include "bench/device/device.h"
#include "bench/workloads/workload.h"

namespace bench {

const Traits* command_traits(const Spec& spec) {
  static const std::map<std::string, Traits> kinds = {
      {"ab-wall", {.title = "Wall time", .unit = "runs/s", .figure = "seconds", .inverse = true}},
      {"ab-higher", {.title = "The figure in {model}", .unit = "figure", .figure = "figure"}},
      {"ab-lower",
       {.title = "The figure in {model}", .unit = "1/figure", .figure = "figure", .inverse = true}}};
  const auto found = kinds.find(spec.command);
  return found != kinds.end() ? &found->second : nullptr;
}

Metric::Metric(const std::string& text, bool lower_is_better) {
  if (lower(trim(text)) != "wall") pattern_.emplace(text);
  spec_ = plain_spec(is_wall()         ? "ab-wall"
                     : lower_is_better ? "ab-lower"
                                       : "ab-higher",
                     is_wall() ? "wall" : text, 0, 0);
  spec_.data = "";
  spec_.device = {DeviceId::Kind::host};
  spec_.steps.reset();
  spec_.time.reset();
}

void Metric::check_unit(const Figure& figure) {
  constexpr double kSuspectGain = 100;
  constexpr const char* kRemedy = "have both print one unit beside the figure, or use --metric wall";
  if (!first_) first_ = figure;
  if (figure.unit != first_->unit)
    throw Error("the unit differs between '{}' and '{}'; {}", first_->match, figure.match, kRemedy);
  const double gain = traits_of(spec_).inverse ? first_->value / figure.value : figure.value / first_->value;
  if (figure.unit.empty() && gain >= kSuspectGain) {
    throw Error("a gain of {:.0f} times, from '{}' to '{}', suggests a change of unit; {}", gain,
                first_->match, figure.match, kRemedy);
  }
}

std::optional<Result> Metric::result_of(double wall_s, std::string_view output) {
  const std::optional<Figure> found = pattern_ ? pattern_->last_figure(output) : Figure{wall_s};
  if (!found) return std::nullopt;
  if (pattern_) check_unit(*found);
  const double figure = found->value;
  Result result{.spec = spec_, .machine = describe_host(), .run_id = new_id(), .date = utc_now()};
  result.summary.figure = figure;
  result.summary.samples_per_s = traits_of(spec_).inverse ? 1 / figure : figure;
  result.summary.train_s = wall_s;
  return result;
}

}  // namespace bench
