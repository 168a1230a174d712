#include "planner.h"

#include <cmath>

#include "bench/models/catalogue.h"
#include "data/readers/corpus.h"
#include "workloads/network/account.h"

namespace bench {

Plan plan_for(Spec spec, const Rental& rental, const PlanReport& report) {
  const Model& model = find_model(spec.model);
  const Room room = rental.gpu ? Room::of(*rental.gpu) : Room{rental.memory_bytes(spec.ranks)};
  if (spec.batch_size == kLargestBatch) {
    // The run that checks it has no more.
    const int64_t most = (io::kSyntheticTrainTokens - 1) / report.seq_len / spec.ranks / spec.accumulate;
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

}  // namespace bench
