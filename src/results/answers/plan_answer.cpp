#include <cmath>

#include "answers.h"
#include "base/price.h"

namespace bench::report {
namespace {

/// An estimate has no third digit.
double rough(double value) {
  const double unit = std::pow(10, std::floor(std::log10(value)) - 1);
  return value > 0 ? std::round(value / unit) * unit : 0;
}

std::string number_text(double value) {
  return rough(value) >= 100 ? with_commas(rough(value)) : fmt::format("{:g}", rough(value));
}

std::string range_text(const std::optional<Estimate>& range, const char* between = "-") {
  return range ? number_text(range->low) + between + number_text(range->high) : "-";
}

std::string cost_range_text(const Plan& plan, const PlanReport& report, const char* between = "-") {
  if (!plan.cost_range) return "-";
  const auto text = [&](double amount) {
    const std::string money = money_text(rough(amount), report.currency.value_or(""));
    return amount >= 10 ? replace_all(replace_all(money, ".00", ""), ".0", "") : money;
  };
  return text(plan.cost_range->low) + between + text(plan.cost_range->high);
}

std::string summary_of(const Plan& plan, const PlanReport& report) {
  std::vector<std::string> parts = {plan.lora > 0 ? fmt::format("LoRA of rank {}", plan.lora)
                                                  : "full training"};
  if (plan.checkpointing == Checkpointing::on) parts.emplace_back("checkpointed");
  if (plan.shard != ShardMode::none)
    parts.emplace_back(plan.shard == ShardMode::full ? "fully sharded" : "optimizer sharded");
  std::string text = fmt::format("{}{} on {} x {} at batch {}", join(parts, ", "),
                                 parts.size() > 1 ? "," : "", plan.gpus, report.gpu, plan.batch_size);
  if (!plan.tokens_per_s) return text;
  text += ": an estimated " + (plan.hours ? range_text(plan.hours_range, " to ") + " hours"
                                          : range_text(plan.tokens_per_s_range, " to ") + " tokens/s");
  return plan.cost ? text + " and " + cost_range_text(plan, report, " to ") : text;
}

Table table_of(const PlanReport& report) {
  Table table({report.on_cpu ? "ranks" : "GPUs", "LoRA", "ckpt", "shard", "batch", "weights", "grads",
               "state", "activ.", "peak", "tokens/s", "hours", "cost"},
              4);
  table.spare = {"tokens/s", "grads", "state", "weights", "activ."};
  if (!report.tokens) table.spare.erase(table.spare.begin());
  const auto gibibytes = [](int64_t bytes) {
    const double size = static_cast<double>(bytes) / (1 << 30);
    return figure(size, size < 1 ? 2 : size < 100 ? 1 : 0);
  };
  for (const Plan& plan : report.plans) {
    const MemoryAccount& memory = plan.memory;
    table.add({std::to_string(plan.gpus), plan.lora > 0 ? std::to_string(plan.lora) : "no",
               to_string(plan.checkpointing), to_string(plan.shard),
               plan.fits ? std::to_string(plan.batch_size) : "no fit", gibibytes(memory.weights),
               gibibytes(memory.gradients), gibibytes(memory.optimizer_state), gibibytes(memory.activations),
               gibibytes(plan.memory_bytes), report.tokens ? "-" : range_text(plan.tokens_per_s_range),
               range_text(plan.hours_range), cost_range_text(plan, report)});
  }
  table.drop_empty_columns();
  return table;
}

}  // namespace

Answer plan_answer(const PlanReport& report) {
  Answer answer{.table = table_of(report)};
  std::vector<std::string>& lines = answer.lines;
  const Plan& least = *std::ranges::min_element(report.plans, {}, &Plan::memory_bytes);
  const Plan& chosen = report.cheapest ? report.plans[*report.cheapest] : least;
  if (report.cheapest) {
    answer.headline = "The cheapest that fits is " + summary_of(chosen, report) + ".";
  } else {
    answer.headline = fmt::format("Nothing fits: the leanest recipe needs {}, and room to spare, of {}.",
                                  size_text(static_cast<double>(least.memory_bytes)),
                                  size_text(static_cast<double>(report.gpu_memory_bytes)));
  }
  const auto is_full = [](const Plan& plan) { return plan.lora == 0; };
  if (report.cheapest && chosen.lora > 0 && std::ranges::any_of(report.plans, is_full)) {
    const auto full = cheapest_of(report.plans, is_full);
    answer.headline += full ? " Without LoRA it is " + summary_of(report.plans[*full], report) + "."
                            : " Without LoRA nothing fits.";
  }
  lines.push_back(fmt::format(
      "{} ({} parameters), {} tokens a sequence, {} in {}{}{}.", report.model, count_text(report.parameters),
      with_commas(static_cast<double>(report.seq_len)), report.engine, report.precision,
      report.tokens ? ", for " + count_text(std::llround(*report.tokens)) + " tokens" : "",
      report.price
          ? fmt::format(" at {} an hour for each {}", money_text(*report.price, report.currency.value_or("")),
                        report.on_cpu ? "rank" : "GPU")
          : ""));
  lines.push_back(
      fmt::format("Memory is in GiB for each {}, which has {}. The peak includes temporaries and gaps, and "
                  "where nothing fits is for the least batch.",
                  report.on_cpu ? "rank" : "GPU", size_text(static_cast<double>(report.gpu_memory_bytes))));
  if (std::ranges::any_of(report.plans, [](const Plan& plan) { return plan.tokens_per_s.has_value(); }))
    lines.push_back("Times are estimates, from " + report.basis + ".");
  for (const Note& note : report.notes) lines.push_back(capitalised(note.text) + ".");
  lines.emplace_back(report.cheapest
                         ? "To measure the cheapest:"
                         : "Try more --gpus, --weights bf16 or a shorter --seq_len. The leanest is:");
  return answer;
}

}  // namespace bench::report
