#pragma once

#include <functional>
#include <set>

#include "bench/base/scoped.h"
#include "bench/sweep/context.h"
#include "results/text/run_text.h"

namespace bench {

void print_note(Context& context, const Note& note);

/// Shows runs as they go: progress and notes on stderr and, given a style, the run itself on stdout.
class Console : public Observer, Uncopyable {
 public:
  Console(Context& context, bool quiet, const report::RunStyle* style, bool verbose = false)
      : context_(context), quiet_(quiet), style_(style), display_{context.columns, verbose} {}

  /// `name` tells the run from the others of a sweep, of which it is this `number`, from 1.
  void begin(const std::string& name, const std::vector<Note>& notes, size_t number, size_t runs);
  /// Of an attempt for --batch_size max.
  void tried(int64_t batch, bool fits);
  void started(const Result& header) override;
  void progress(const Progress& progress) override;
  void epoch_ended(const Epoch& epoch) override;
  void logged(const StepLog& log) override;
  void end(const Result& result);
  void show_once(const std::vector<Note>& notes);

  std::function<void(const Result& so_far)> on_epoch;
  report::Severity least_shown = report::Severity::note;

 private:
  void print(const std::string& text);
  void warn_if_long(const Progress& progress);

  Context& context_;
  bool quiet_;
  const report::RunStyle* style_;
  report::Display display_;
  std::optional<Scoped<std::string>> stage_;
  std::string prefix_, title_;  // empty for a run on its own
  size_t runs_after_ = 0;
  std::optional<Result> so_far_;
  double loss_sum_ = 0;
  std::set<std::string> notes_shown_;
  bool warned_long_ = false;
};

}  // namespace bench
