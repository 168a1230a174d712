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
  return rough(value) >= 100 || value < 1e-3 ? three_digits(rough(value)) : fmt::format("{:g}", rough(value));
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
  const std::string hardware = report.on_cpu ? counted(plan.gpus, "rank") + " of " + report.gpu
                                             : fmt::format("{} x {}", plan.gpus, report.gpu);
  std::string text = fmt::format("{}{} on {} at batch {}", join(parts, ", "), parts.size() > 1 ? "," : "",
                                 hardware, plan.batch_size);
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
    return figure(size, size < 0.1 ? 3 : size < 1 ? 2 : size < 100 ? 1 : 0);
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

std::string headline_of(const PlanReport& report) {
  const Plan& chosen = report.shown();
  if (!chosen.fits) {
    return fmt::format("Nothing fits with room to spare: the leanest recipe peaks at {}.",
                       size_text(static_cast<double>(chosen.memory_bytes)));
  }
  const auto best = [](const Plan& plan) { return plan.tokens_per_s ? "cheapest" : "first"; };
  std::string text = fmt::format("The {} that fits is {}.", best(chosen), summary_of(chosen, report));
  const auto is_full = [](const Plan& plan) { return plan.lora == 0; };
  if (chosen.lora == 0 || std::ranges::none_of(report.plans, is_full)) return text;
  const auto full = cheapest_of(report.plans, is_full);
  if (!full) return text + " Without LoRA nothing fits.";
  const Plan& whole = report.plans[*full];
  return fmt::format("{} The {} without LoRA is {}.", text, best(whole), summary_of(whole, report));
}

std::string job_line(const PlanReport& report) {
  const Plan& first = report.plans.front();
  const Plan& last = report.plans.back();
  std::string text =
      fmt::format("{} ({} parameters), {} tokens a sequence, {} in {}, with {} weights", report.model,
                  count_text(report.parameters), with_commas(static_cast<double>(report.seq_len)),
                  report.engine, report.precision, to_string(first.weights));
  if (last.weights != first.weights)
    text += fmt::format(" ({} {} LoRA)", to_string(last.weights), last.lora > 0 ? "under" : "without");
  if (report.tokens) text += ", for " + count_text(std::llround(*report.tokens)) + " tokens";
  if (report.price) {
    text += fmt::format(" at {} an hour for each {}", money_text(*report.price, report.currency.value_or("")),
                        report.on_cpu ? "rank" : "GPU");
  }
  return text + ".";
}

std::string memory_line(const PlanReport& report) {
  const bool has_least = !report.batch_given && !std::ranges::all_of(report.plans, &Plan::fits);
  return fmt::format("Memory is in GiB for each {} {}. The peak includes temporaries and gaps{}.",
                     report.on_cpu ? "rank, and the ranks share" : "GPU, which has",
                     size_text(static_cast<double>(report.gpu_memory_bytes)),
                     has_least ? ", and where nothing fits is for the least batch" : "");
}

std::string remedies(const PlanReport& report) {
  std::vector<std::string> ways;
  if (report.batch_given) ways.emplace_back("a smaller --batch_size with --accumulate");
  if (report.shown().weights == WeightType::fp32) ways.emplace_back("--weights bf16");
  ways.insert(ways.end(), {"more --gpus", "a shorter --seq_len"});
  return one_of(ways);
}

}  // namespace

Answer plan_answer(const PlanReport& report) {
  Answer answer{headline_of(report), table_of(report), {job_line(report), memory_line(report)}};
  std::vector<std::string>& lines = answer.lines;
  if (report.shown().tokens_per_s) lines.push_back("Times are estimates, from " + report.basis + ".");
  for (const Note& note : report.notes) lines.push_back(capitalised(note.text) + ".");
  lines.push_back(report.cheapest ? "To measure the recipe that this opens with:"
                                  : "Try " + remedies(report) + ". The leanest is:");
  return answer;
}

}  // namespace bench::report
