#include "contender.h"

#include <algorithm>
#include <ostream>

#include "base/files/secrets.h"
#include "base/interrupt.h"
#include "bench/base/text.h"
#include "commands.h"
#include "measure/pause.h"

namespace bench::cli {
namespace {

bool succeeded(const Ending& ending) { return ending.status == 0 && ending.signal == 0; }

}  // namespace

Contender::Contender(const std::string& command, Measurement& measurement, const Flag& json, FileUses& uses,
                     Exit failure)
    : command_(io::without_secrets(command)),
      measurement_(measurement),
      words_(words_of(command)),
      writer_(json.path(), uses),
      failure_(failure) {
  const auto saves = [](const std::string& word) {
    return split(word, '=')[0] == "--json" || word == "--resume";
  };
  if (!measurement.metric && std::ranges::any_of(words_, saves))
    throw Error("a command of ab cannot have --json or --resume; give ab itself --json-a and --json-b");
}

Error Contender::stop(const TimedRun& run, Exit status, const std::string& problem) const {
  constexpr size_t kShownLines = 15;
  for (const std::string& line : last_lines(run.output, kShownLines))
    measurement_.err << "  | " << printable(replace_all(line, "\t", "  ")) << "\n";
  return Error(status, "'{}' {}", command_, problem);
}

TimedRun Contender::run(const Arguments& words) const {
  TimedRun run = run_timed(words, measurement_.timeout_s, measurement_.metric ? Stdin::empty : Stdin::ours);
  if (run.ending || interrupts() > 0) return run;
  throw stop(run, failure_,
             fmt::format("was still running after {:g} s, and was killed; shorten it, or raise --timeout",
                         measurement_.timeout_s));
}

Runs Contender::measure() const { return measurement_.metric ? measure_other() : measure_bench(); }

Runs Contender::measure_bench() const {
  const io::TemporaryFile output;
  Arguments words = words_;
  words.insert(words.end(), {"--quiet", "--json", output.path()});
  const TimedRun done = run(words);
  if (interrupts() > 0) return {};
  if (std::filesystem::file_size(output.path()) > 0) {
    Runs runs = report::ResultFile::read(output.path()).runs();
    // A failed run is the comparison's to judge. Any other failure, such as --strict's, is not in the file.
    if (succeeded(*done.ending) || !std::ranges::all_of(runs, &Result::finished)) return runs;
  }
  const bool misused = done.ending->signal == 0 && done.ending->status != static_cast<int>(Exit::failed);
  const std::vector<std::string> last = last_lines(done.output, 1);
  // Another program ignores the flags that were added, or complains of them.
  const bool is_bench = !succeeded(*done.ending) && done.output.find("--quiet") == std::string::npos;
  throw Error(misused ? Exit::bad_input : failure_, "'{}' failed: {}{}", command_,
              last.empty() ? "it " + to_string(*done.ending) : last[0],
              is_bench ? "" : "; a command that is not bench needs --metric");
}

Runs Contender::measure_other() const {
  PauseWatch pauses;
  const TimedRun done = run(words_);
  const double paused_s = pauses.stop();
  if (interrupts() > 0) return {};
  if (!succeeded(*done.ending))
    throw stop(done, failure_, to_string(*done.ending) + "; get it to run by itself first");
  std::optional<Result> result;
  try {
    result = measurement_.metric->result_of(done.wall_s, done.output);
  } catch (const Error& error) {
    throw stop(done, Exit::bad_input, fmt::format("gave no usable figure: {}", error.what()));
  }
  if (interrupts() > 0) return {};
  if (!result)
    throw stop(done, Exit::bad_input, "printed no line that --metric matches; fit the pattern to its output");
  note_pause(*result, paused_s);
  return {*result};
}

void Contender::keep(const Runs& runs, int64_t round, const std::string& ab_id, bool last_pair) {
  for (Result run : runs) {
    if (speed_of(run) && !seen_.insert(identity_of(run)).second)
      throw Error("'{}' handed in the same run twice; give a command that measures anew", command_);
    run.repeat = round;
    run.ab_id = ab_id;
    run.last_pair = last_pair;
    file_.add(run);
  }
  writer_.save_so_far(file_);
}

void Contender::finish(bool ran_to_its_end) {
  if (!file_.runs().empty()) measurement_.err << writer_.finish(file_, ran_to_its_end);
}

}  // namespace bench::cli
