#include "planner.h"

#include <atomic>
#include <cmath>
#include <future>

#include "base/host/host.h"
#include "bench/base/text.h"
#include "bench/models/catalogue.h"
#include "bench/results/traits.h"
#include "data/readers/corpus.h"
#include "results/published/datasets.h"
#include "workloads/network/account.h"

namespace bench {
namespace {

/// Of one rank in a batch. With built-in data, the run that checks a plan has no more.
int64_t most_samples(const Spec& spec, int64_t length) {
  constexpr int64_t kAnyMost = 1 << 16;
  const bool is_built_in = spec.data == "synthetic" || io::find_dataset(spec.data) != nullptr;
  return is_built_in ? (io::kSyntheticTrainTokens - 1) / length / spec.ranks : kAnyMost;
}

Plan plan_for(Spec spec, const Rental& rental, const PlanReport& report) {
  const Model& model = find_model(spec.model);
  const Room room = rental.gpu ? Room::of(*rental.gpu) : Room{rental.memory_bytes(spec.ranks)};
  if (spec.batch_size == kLargestBatch) {
    const int64_t most = most_samples(spec, report.seq_len);
    spec.batch_size = std::max(largest_batch(model, spec, room, std::max<int64_t>(1, most)),
                               spec.scaling == "weak" ? 1 : spec.ranks);
  }
  const Need need = need_of(model, spec, room);
  Plan plan{.gpus = spec.ranks,
            .lora = spec.lora,
            .checkpointing = spec.checkpointing,
            .shard = spec.shard,
            .batch_size = spec.batch_size,
            .memory_bytes = static_cast<int64_t>(std::min(need.likely, 1e18)),
            .fits = need.ample <= room.bytes,
            .weights = spec.weights,
            .memory = account_of(model.footprint(spec), spec)};
  const std::optional<Estimate> step_s = rental.step_s(spec);
  if (!plan.fits || !step_s) return plan;

  const auto set = [](Reading& middle, std::optional<Estimate>& range, double low, double high) {
    range = {low, high};
    middle = std::sqrt(low * high);
  };
  const double tokens = static_cast<double>(spec.step_samples()) * static_cast<double>(report.seq_len);
  set(plan.tokens_per_s, plan.tokens_per_s_range, tokens / step_s->high, tokens / step_s->low);
  if (!report.tokens) return plan;
  const double steps = *report.tokens / tokens;
  set(plan.hours, plan.hours_range, steps * step_s->low / 3600, steps * step_s->high / 3600);
  if (!report.price) return plan;
  const double hourly = *report.price * static_cast<double>(spec.ranks);
  set(plan.cost, plan.cost_range, hourly * plan.hours_range->low, hourly * plan.hours_range->high);
  return plan;
}

/// An eager step's memory takes milliseconds to work out, and there may be hundreds of those.
std::vector<Plan> plans_for(const std::vector<Spec>& specs, const Rental& rental, const PlanReport& report) {
  std::vector<Plan> plans(specs.size());
  std::atomic<size_t> next = 0;
  const auto work = [&] {
    for (size_t i = next++; i < specs.size(); i = next++) plans[i] = plan_for(specs[i], rental, report);
  };
  std::vector<std::future<void>> workers(std::min(std::ssize(specs), io::default_threads(1).threads));
  for (std::future<void>& worker : workers) worker = std::async(work);
  for (std::future<void>& worker : workers) worker.get();
  return plans;
}

}  // namespace

void fill_in(PlanReport& report, const std::vector<Spec>& specs, const Rental& rental) {
  const Spec& any = specs.at(0);
  const bool is_preset = naming_of(any).resized.empty();
  report.model = trim(any.model + " " + (is_preset ? any.parameter<std::string>(kPreset).value_or("") : ""));
  report.parameters = std::llround(find_model(any.model).footprint(any).parameters);
  report.seq_len = any.parameter<int64_t>("seq_len").value();
  report.engine = any.engine;
  report.precision = any.precision;
  report.gpu_memory_bytes = std::llround(rental.memory_bytes(1));
  report.plans = plans_for(specs, rental, report);
  report.cheapest = cheapest_of(report.plans, [](const Plan& /*any*/) { return true; });
  const auto note_once = [&](const char* code, const std::string& text) {
    if (std::ranges::count(report.notes, code, &Note::code) == 0) report.notes.push_back({code, text});
  };
  for (size_t i = 0; i < specs.size(); ++i) {
    const Plan& plan = report.plans[i];
    if (plan.tokens_per_s || i == 0) report.basis = rental.basis(specs[i]);
    if (!plan.fits) continue;
    if (!plan.tokens_per_s) note_once("no_time", rental.remedy(specs[i]));
    const int64_t samples = specs[i].scaling == "weak" ? plan.batch_size : plan.batch_size / plan.gpus;
    if (samples * specs[i].accumulate >= most_samples(specs[i], report.seq_len)) {
      note_once("little_data",
                "the built-in data has about 930,000 tokens, which limits a batch here and a step in a run; "
                "give --data for more");
    }
  }
}

}  // namespace bench
