#include "screen.h"

#include <csignal>

#include "base/interrupt.h"

namespace bench::cli {

Screen::Screen(Context& outer)
    : outer_(outer),
      out_buffer_(*this, outer.out, kAnyWidth),
      err_buffer_(*this, outer.err, outer.err_columns),
      inner_{outer.executor, out_, err_, outer.terminal, outer.columns, outer.err_columns},
      listening_(activity_listener, [this](const std::string& activity) { hear(activity); }) {}

Screen::~Screen() {
  ticker_ = {};
  erase();
}

std::streamsize Screen::Buffer::xsputn(const char* text, std::streamsize count) {
  const std::scoped_lock lock(screen_.mutex_);
  screen_.erase();
  screen_.next_log_s_ = std::max(screen_.next_log_s_, steady_s() + kLogSeconds / 4);
  if (columns_ == kAnyWidth) {
    target_.write(text, count);
  } else {
    const size_t whole = unfinished_.append(text, count).rfind('\n') + 1;
    // Whatever COLUMNS it has inherited, a program that reads an error gets one line.
    const bool unbroken = screen_.outer_.terminal == Terminal::none && unfinished_.starts_with("bench: ");
    target_ << wrapped(unfinished_.substr(0, whole), unbroken ? kAnyWidth : columns_);
    unfinished_.erase(0, whole);
  }
  if (screen_.outer_.terminal != Terminal::none) target_.flush();
  return target_ ? count : 0;
}

Screen::Buffer::int_type Screen::Buffer::overflow(int_type letter) {
  const char byte = traits_type::to_char_type(letter);
  return xsputn(&byte, 1) == 1 ? letter : traits_type::eof();
}

int Screen::Buffer::sync() {
  const std::scoped_lock lock(screen_.mutex_);
  return target_.flush() ? 0 : -1;
}

void Screen::hear(const std::string& activity) {
  const std::scoped_lock lock(mutex_);
  activity_ = printable(activity);
  if (ticker_.joinable()) return;
  draw();
  // Signals are to interrupt the calls of the thread that does the work.
  sigset_t all;
  sigset_t usual;
  sigfillset(&all);
  pthread_sigmask(SIG_SETMASK, &all, &usual);
  const ScopeExit restore([&] { pthread_sigmask(SIG_SETMASK, &usual, nullptr); });
  try {
    ticker_ = std::jthread([this](const std::stop_token& stop) { tick(stop); });
  } catch (const std::system_error&) {  // NOLINT(bugprone-empty-catch)
    // The work will meet the limit on threads too, and names it better.
  }
}

void Screen::tick(const std::stop_token& stop) {
  std::unique_lock lock(mutex_);
  while (
      !never_.wait_for(lock, stop, std::chrono::milliseconds(150), [&] { return stop.stop_requested(); })) {
    if (interrupts() > 0 && !std::exchange(answered_, true)) {
      erase();
      outer_.err << wrapped("stopping, and keeping what is measured; Ctrl-C again cuts that short\n",
                            outer_.err_columns);
    }
    draw();
  }
}

void Screen::draw() {
  const double elapsed_s = steady_s() - began_s_;
  const auto seconds = static_cast<int64_t>(elapsed_s);
  const std::string text = fmt::format("{}:{:02}  {}", seconds / 60, seconds % 60, activity_);
  if (outer_.terminal == Terminal::none) {
    if (steady_s() < next_log_s_) return;
    next_log_s_ = steady_s() + kLogSeconds;
    outer_.err << wrapped(text + "\n", outer_.err_columns);
    return;
  }
  // The cursor rests at the start, where an echoed ^C cannot push the line over the edge.
  const size_t room = std::min<size_t>(outer_.err_columns, 200) - 1;
  const char spinner = std::string_view(R"(|/-\)")[static_cast<size_t>(elapsed_s / 0.15) % 4];
  std::string line = split(wrapped_line(spinner + (" " + text), room, 0), '\n')[0];
  if (line.ends_with(',')) line.pop_back();
  drawn_columns_ = std::min(room, std::max(drawn_columns_, column_count(line)));
  outer_.err << "\r" + fitted(line, drawn_columns_) + "\r" << std::flush;
}

void Screen::erase() {
  if (drawn_columns_ > 0)
    outer_.err << "\r" + std::string(std::exchange(drawn_columns_, 0), ' ') + "\r" << std::flush;
}

}  // namespace bench::cli
