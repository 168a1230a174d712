#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <ostream>

#include "base/activity.h"
#include "base/interrupt.h"
#include "bench/base/text.h"
#include "commands.h"
#include "contender.h"
#include "gate.h"
#include "measure/pause.h"

namespace bench::cli {
namespace {

constexpr double kUsualTimeoutSeconds = 600;

/// Two command lines of one case each say for themselves which settings vary. Another model, other data or a
/// fall-back to CPU still has to be named.
void vary_what_was_typed(const Runs& a, const Runs& b, FieldNames& vary) {
  if (cases_of(a).size() != 1 || cases_of(b).size() != 1) return;
  const bool fell_back = a[0].has_note(kCpuFallback) || b[0].has_note(kCpuFallback);
  for (const std::string& field : unlike_fields(a[0].spec, b[0].spec)) {
    if (field != "model" && field != "data" && !field.ends_with("_digest") &&
        (field != "device" || !fell_back))
      vary.push_back(field);
  }
}

bool is_settled(const Comparison& comparison) {
  const auto is_open = [&](const Comparison::Row& row) {
    if (row.fell_back && row.gate == Gate::undecided) return false;
    if (!row.judgement) return row.problem == Problem::paused_in_a || row.problem == Problem::paused_in_b;
    // A gate wants only to know whether B is that much slower.
    return comparison.options.fail_slower ? row.gate != Gate::passed
                                          : row.judgement->verdict == stats::Verdict::inconclusive;
  };
  return std::ranges::count(comparison.rows, Gate::failed, &Comparison::Row::gate) > 0 ||
         std::ranges::none_of(comparison.rows, is_open);
}

/// Pairs until the verdict is clear, the budget is spent or the user interrupts. `progress` may be null.
void run_pairs(std::array<Contender, 2>& sides, CompareOptions options, Budget budget, std::ostream* progress,
               std::optional<Comparison>& comparison) {
  const std::string ab_id = new_id();
  double longest_s = 0;
  double spent_s = 0;  // without pauses
  for (int64_t round = 0; !comparison || (!is_settled(*comparison) && !comparison->budget_ended); ++round) {
    const double began_s = boot_s();
    PauseWatch pauses;
    std::array<Runs, 2> runs;
    for (const int64_t turn : {round % 2, 1 - round % 2}) {  // A B, B A: a steady drift cancels
      announce(fmt::format("pair {}: running {}", round + 1, turn == 0 ? "A" : "B"));
      if (interrupts() == 0) runs.at(turn) = sides.at(turn).measure();
    }
    if (interrupts() > 0) return;
    if (round == 0) vary_what_was_typed(runs[0], runs[1], options.vary);
    const double paused_s = pauses.stop();
    const double round_s = boot_s() - began_s - paused_s;
    longest_s = std::max(longest_s, round_s);
    spent_s += round_s;
    const bool last = budget.ends_after(round + 1, spent_s, longest_s);
    for (const size_t turn : {0, 1}) sides.at(turn).keep(runs.at(turn), round, ab_id, last);
    comparison = compare(sides[0].side(), sides[1].side(), options);
    comparison->pair_s = spent_s / static_cast<double>(round + 1);
    if (const auto& judgement = comparison->rows.back().judgement; judgement && progress != nullptr) {
      *progress << fmt::format("pair {} after {:.0f} s: B is {:.3f}x as fast as A, {}\n", round + 1, spent_s,
                               judgement->ratio, to_string(judgement->verdict));
    }
  }
}

}  // namespace

Exit ab_command(const Arguments& arguments, Context& context) {
  Flags flags("bench ab", "Runs two command lines in turn until it is clear which is faster.",
              "Short runs, of about a second, give a verdict soonest.\n\nExamples:\n"
              "  bench ab 'old/bench --time 1' 'new/bench --time 1' --fail-slower 5%\n"
              "  bench ab 'bench --time 1' 'bench --time 1 --engine tuned'\n"
              "  bench ab 'python old.py' 'python new.py' --metric wall --fail-slower 5%\n"
              "  bench ab 'python old.py' 'python new.py' --metric '([\\d.,]+) samples/s'\n");
  const Arguments& commands = flags.add_words("COMMANDS", "The baseline A, then B, each in quotes");
  const Flag& metric = flags.add(
      "metric", "WHAT", "", "For any program: wall, or a regex whose first group is the figure", {"wall"});
  const Flag& lower_is_better = flags.add_switch("lower-is-better", "Of the regex's figure, such as a time");
  const Flag& timeout = flags.add("timeout", "S", "", "Stop if a run takes longer [600 with --metric]");
  const Flag& budget =
      flags.add("budget", "S", "", "Start no pair that would end after S seconds [120, or 32 pairs]");
  const Flag& json_a = flags.add("json-a", "FILE", "", "Save A's runs");
  const Flag& json_b = flags.add("json-b", "FILE", "", "Save B's runs");
  const Flag& quiet = flags.add_switch("quiet", "Show no progress");
  const GateOptions gate{flags};
  if (!flags.parse(arguments, context.out)) return Exit::ok;
  if (commands.size() != 2) throw Error("ab takes two command lines, each in quotes; see 'bench ab --help'");
  if (json_a.given && json_b.given && io::identity(json_a.path()) == io::identity(json_b.path()))
    throw json_b.unfit("another file than --json-a");
  const CompareOptions options = gate.compare_options();
  const Budget allowed = budget.given ? Budget{budget.positive(), 1} : kUsualBudget;
  if (lower_is_better.on() && !metric.given)
    throw Error("--lower-is-better needs a figure; add --metric REGEX");
  Measurement measurement{
      metric.given ? std::optional(Metric(metric.text, lower_is_better.on())) : std::nullopt,
      timeout.optional_positive().value_or(metric.given ? kUsualTimeoutSeconds : INFINITY), context.err};
  FileUses uses;
  std::array sides = {
      Contender(commands[0], measurement, json_a, uses, options.fail_slower ? Exit::bad_input : Exit::failed),
      Contender(commands[1], measurement, json_b, uses, Exit::failed)};

  std::optional<Comparison> comparison;
  try {
    announce("starting");
    // A first start reads its files from the disk, and would look like noise that no budget overcomes.
    for (const Contender& side : sides) {
      if (measurement.metric && measurement.metric->is_wall() && interrupts() == 0) side.measure();
    }
    run_pairs(sides, options, allowed, quiet.on() ? nullptr : &context.err, comparison);
  } catch (const Error&) {
    if (comparison)
      context.err << report::render({*comparison}, "text", {context.err_columns});  // the pairs so far
    for (Contender& side : sides) side.finish(false);
    throw;
  }
  for (Contender& side : sides) side.finish(interrupts() == 0);
  if (!comparison) return Exit::interrupted;
  if (interrupts() > 0) {  // figures, but no gate
    comparison->options.fail_slower.reset();
    for (Comparison::Row& row : comparison->rows) row.gate = Gate::passed;
  }
  const Exit status = gate.conclude({*comparison}, context);
  if (interrupts() > 0) return Exit::interrupted;
  const bool a_run_failed = std::ranges::any_of(comparison->rows, [](const auto& row) {
    return row.problem == Problem::failed_in_a || row.problem == Problem::failed_in_b;
  });
  return status == Exit::ok && a_run_failed ? Exit::failed : status;
}

}  // namespace bench::cli
