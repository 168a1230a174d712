#include <fmt/format.h>

#include <wordexp.h>

#include <algorithm>
#include <array>
#include <ostream>

#include "bench/core/clock.h"
#include "bench/core/interrupt.h"
#include "bench/core/text.h"
#include "bench/report/result_file.h"
#include "bench/run/process.h"
#include "commands.h"
#include "gate.h"

namespace bench::cli {
namespace {

/// Quotes, ~ and $VARIABLES work as in a shell, but no shell runs.
Arguments words_of(const std::string& command) {
  wordexp_t expansion{};
  if (wordexp(command.c_str(), &expansion, WRDE_NOCMD | WRDE_UNDEF) != 0) {
    throw Error(
        fmt::format("'{}' is not one plain command; close its quotes, set its variables, and quote any of | "
                    "& ; < > ( ) `",
                    command));
  }
  Arguments words(expansion.we_wordv, expansion.we_wordv + expansion.we_wordc);
  wordfree(&expansion);
  if (words.empty()) throw Error("a command is empty; see 'bench ab --help'");
  if (std::ranges::any_of(words, [](const std::string& word) {
        return split(word, '=')[0] == "--json" || word == "--resume";
      })) {
    throw Error("a command of ab cannot have --json or --resume; give ab itself --json-a and --json-b");
  }
  if (words[0] == "bench" && !can_run("bench")) words[0] = std::filesystem::read_symlink("/proc/self/exe");
  return words;
}

class Contender {
 public:
  Contender(const std::string& command, const Flag& json)
      : command_(command), words_(words_of(command)), json_(json.path()) {
    if (!json_.empty()) io::check_writable(json_);
  }

  /// Runs the command once.
  report::Runs measure() const {
    const io::TemporaryFile output;
    Arguments words = words_;
    words.insert(words.end(), {"--quiet", "--json", output.path()});
    std::string last_line;
    const Ending ending = run_process(words, [&](const std::string& line) { last_line = line; });
    if (interrupts() > 0) return {};
    if (std::filesystem::file_size(output.path()) > 0) {
      report::Runs runs = report::ResultFile::read(output.path()).runs();
      // A failed run is the comparison's to judge. Any other failure, such as --strict's, is not in the file.
      if ((ending.status == 0 && ending.signal == 0) || !std::ranges::all_of(runs, &Result::finished))
        return runs;
    }
    const bool misused = ending.signal == 0 && ending.status != static_cast<int>(Exit::failed);
    throw Error(
        fmt::format("'{}' failed: {}", command_, last_line.empty() ? "it " + to_string(ending) : last_line),
        misused ? Exit::bad_input : Exit::failed);
  }

  void keep(const report::Runs& runs, int64_t round) {
    for (Result run : runs) {
      run.repeat = round;
      file_.add(run);
    }
    if (!json_.empty()) io::replace_file(json_, file_.json());
  }

  report::Side side() const { return {command_, file_.runs()}; }

 private:
  std::string command_;
  Arguments words_;
  std::string json_;
  report::ResultFile file_;
};

/// Two command lines of one case each say for themselves which settings vary. Another model, other data or a
/// fall-back to CPU still has to be named.
void vary_what_was_typed(const report::Runs& a, const report::Runs& b, report::FieldNames& vary) {
  if (report::cases_of(a).size() != 1 || report::cases_of(b).size() != 1) return;
  const auto fell_back = [](const Result& run) {
    return std::ranges::count(run.notes, "cpu_fallback", &Note::code) > 0;
  };
  for (const std::string& field : report::unlike_fields(a[0].spec, b[0].spec)) {
    if (field != "model" && field != "data" && (field != "device" || !(fell_back(a[0]) || fell_back(b[0]))))
      vary.push_back(field);
  }
}

bool is_settled(const report::Comparison& comparison) {
  const std::optional<double> limit = comparison.options.fail_slower;
  const auto is_open = [&](const report::Comparison::Row& row) {
    if (!row.judgement) return false;
    // Slower, but perhaps by less than the gate minds, is not yet an answer to the gate.
    const bool near_gate = limit && !row.fails_gate && row.judgement->verdict == stats::Verdict::slower &&
                           row.judgement->interval->low < 1 - *limit;
    return row.judgement->verdict == stats::Verdict::inconclusive || near_gate;
  };
  return comparison.fails_gate() || std::ranges::none_of(comparison.rows, is_open);
}

}  // namespace

Exit ab_command(const Arguments& arguments, Context& context) {
  Flags flags(
      "bench ab", "Runs two bench command lines in turn until it is clear which is faster.",
      "Short runs, of about a second, give a verdict soonest.\n\nExamples:\n"
      "  bench ab 'old/bench --model lenet --time 1' 'new/bench --model lenet --time 1' --fail-slower 5%\n"
      "  bench ab 'bench --model lenet --time 1' 'bench --model lenet --time 1 --engine tuned'\n");
  const Arguments& commands = flags.add_words("COMMANDS", "The baseline A, then B, each in quotes");
  const Flag& budget = flags.add("budget", "S", "120", "Start no pair that would end after S seconds");
  const Flag& json_a = flags.add("json-a", "FILE", "", "Save A's runs");
  const Flag& json_b = flags.add("json-b", "FILE", "", "Save B's runs");
  const Flag& quiet = flags.add_switch("quiet", "Show no progress");
  const GateOptions gate{flags};
  if (!flags.parse(arguments, context.out)) return Exit::ok;
  if (commands.size() != 2) throw Error("ab takes two command lines, each in quotes; see 'bench ab --help'");
  if (json_a.given && json_b.given && io::identity(json_a.path()) == io::identity(json_b.path()))
    throw json_b.unfit("another file than --json-a");
  report::CompareOptions options = gate.compare_options();
  options.paired = true;
  const double budget_s = budget.positive();
  std::array sides = {Contender(commands[0], json_a), Contender(commands[1], json_b)};

  std::optional<report::Comparison> comparison;
  double longest_s = 0;
  const double began_s = steady_s();
  for (int64_t round = 0;
       !comparison || (!is_settled(*comparison) && steady_s() - began_s + longest_s < budget_s); ++round) {
    const double round_began_s = steady_s();
    std::array<report::Runs, 2> runs;
    try {
      for (const int64_t turn : {round % 2, 1 - round % 2}) {  // A B, B A: a steady drift cancels
        if (interrupts() == 0) runs.at(turn) = sides.at(turn).measure();
      }
    } catch (const Error&) {
      if (comparison) context.err << report::render({*comparison}, "text");  // the pairs so far
      throw;
    }
    if (interrupts() > 0) break;
    if (round == 0) vary_what_was_typed(runs[0], runs[1], options.vary);
    for (const size_t turn : {0, 1}) sides.at(turn).keep(runs.at(turn), round);
    comparison = report::compare(sides[0].side(), sides[1].side(), options);
    longest_s = std::max(longest_s, steady_s() - round_began_s);
    if (const auto& judgement = comparison->rows.back().judgement; judgement && !quiet.on()) {
      context.err << fmt::format("pair {} after {:.0f} s: B/A {:.3f}, {}\n", round + 1, steady_s() - began_s,
                                 judgement->ratio, to_string(judgement->verdict));
    }
  }
  if (!comparison) return Exit::interrupted;
  if (interrupts() > 0) comparison->options.fail_slower.reset();  // figures, but no gate
  const Exit status = gate.conclude({*comparison}, context);
  if (interrupts() > 0) return Exit::interrupted;
  const bool a_run_failed = std::ranges::any_of(
      comparison->rows, [](const auto& row) { return row.problem.starts_with("failed"); });
  return status == Exit::ok && a_run_failed ? Exit::failed : status;
}

}  // namespace bench::cli
