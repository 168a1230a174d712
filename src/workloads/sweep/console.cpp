#include "console.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <ostream>
#include <utility>

#include "base/activity.h"
#include "base/environment.h"
#include "bench/base/text.h"
#include "results/compare/cases.h"

namespace bench {
namespace {

constexpr double kLongRunSeconds = 3600;
constexpr int64_t kBarWidth = 10;

std::string progress_text(const Progress& progress, bool with_bar) {
  std::string text =
      progress.epoch > 0 ? fmt::format("epoch {} {}", progress.epoch, progress.phase) : progress.phase;
  if (with_bar) {
    const int64_t filled = kBarWidth * progress.step / std::max(progress.steps, progress.step);
    text += fmt::format(" [{:<{}}]", std::string(filled, '#'), kBarWidth);
  }
  text += fmt::format(" {}/{}", progress.step, progress.steps);
  if (progress.samples_per_s) text += fmt::format(", {} samples/s", three_digits(*progress.samples_per_s));
  if (progress.remaining_s) text += ", ETA " + duration_text(*progress.remaining_s);
  return text;
}

}  // namespace

Terminal terminal_for(bool is_terminal) {
  if (!is_terminal || variable("TERM").empty() || variable("TERM") == "dumb") return Terminal::none;
  return variable("NO_COLOR").empty() ? Terminal::colour : Terminal::plain;
}

void print_note(Context& context, const Note& note) {
  std::string line = report::note_line(note);
  const report::Severity severity = report::severity_of(note);
  if (context.terminal == Terminal::colour && severity != report::Severity::note)
    line.insert(line.find(':') + 1, "\x1b[0m")
        .insert(0, severity == report::Severity::error ? "\x1b[1;31m" : "\x1b[1;33m");
  context.err << line;
}

void Console::begin(const std::string& name, const std::vector<Note>& notes, size_t number, size_t runs) {
  prefix_ = runs > 1 ? fmt::format("[{}/{}] ", number, runs) : "";
  title_ = runs > 1 ? printable(trim(prefix_ + name)) : "";
  runs_after_ = runs - number;
  so_far_.reset();
  loss_sum_ = 0;
  stage_.reset();
  stage_.emplace(activity_stage, activity_stage + prefix_);
  show_once(notes);
}

void Console::show_once(const std::vector<Note>& notes) {
  for (const Note& note : notes) {
    if (report::severity_of(note) < least_shown) continue;
    // The table says which cases each warning is about.
    if (notes_shown_.insert(note.doubtful ? note.code : note.text).second) print_note(context_, note);
  }
}

void Console::tried(int64_t batch, bool fits) {
  if (!quiet_)
    context_.err << fmt::format("{}a batch of {} {}\n", prefix_, batch, fits ? "fits" : "does not fit");
}

void Console::started(const Result& header) {
  so_far_ = header;
  if (const auto early = std::ranges::find(header.notes, kLongRun, &Note::code); early != header.notes.end())
    show_once({*early});
  if (style_ != nullptr) print(style_->header(header, display_));
}

void Console::progress(const Progress& reported) {
  Progress progress = reported;
  if (so_far_) progress.samples_per_s = so_far_->if_possible(progress.samples_per_s);
  warn_if_long(progress);
  announce(progress_text(progress, context_.terminal != Terminal::none));
}

void Console::warn_if_long(const Progress& progress) {
  const double remaining_s = progress.remaining_s.value_or(0) * static_cast<double>(1 + runs_after_);
  if (warned_long_ || remaining_s < kLongRunSeconds) return;
  warned_long_ = true;
  const bool eager = so_far_ && so_far_->spec.engine == "eager";
  context_.err << fmt::format(
      "note: {} will take about {}; --epochs, --steps, --time or --limit shortens it{}, and Ctrl-C keeps "
      "what is measured\n",
      runs_after_ == 0 ? "this run" : "if its runs are all like this one, the sweep",
      duration_text(remaining_s), eager ? ", as does --engine tuned" : "");
}

void Console::epoch_ended(const Epoch& epoch) {
  if (!so_far_) return;
  if (on_epoch) {
    so_far_->epochs.push_back(epoch);
    on_epoch(*so_far_);
  }
  if (style_ == nullptr) return;
  print(style_->epoch(*so_far_, epoch, loss_sum_ += epoch.train_loss.value_or(NAN), display_));
}

void Console::logged(const StepLog& log) {
  const Reading speed = so_far_ ? so_far_->if_possible(log.samples_per_s) : log.samples_per_s;
  context_.err << fmt::format(
      "epoch {} step {}: reader cost {:.3f} ms, batch cost {:.3f} ms, {} samples/s{}\n", log.epoch, log.step,
      1e3 * log.reader_s, 1e3 * log.batch_s, report::rate(speed),
      speed && log.tokens_per_s ? ", " + report::rate(log.tokens_per_s) + " tokens/s" : "");
}

void Console::end(const Result& result) {
  if (style_ != nullptr && so_far_) print(style_->summary(result, display_));
  if (!title_.empty() && (!quiet_ || !result.finished())) {
    const std::string outcome =
        speed_of(result) ? display_.rate(result.summary.samples_per_s) + " " + traits_of(result.spec).unit
                         : report::outcome_of(result);
    context_.err << fmt::format("{}: {}\n", title_, outcome);
  }
  show_once(result.notes);
}

void Console::print(const std::string& text) { context_.out << text << std::flush; }

}  // namespace bench
