#pragma once

#include <condition_variable>
#include <mutex>
#include <streambuf>
#include <thread>

#include "base/activity.h"
#include "bench/base/clock.h"
#include "bench/base/scoped.h"
#include "bench/sweep/context.h"

namespace bench::cli {

/// Stands between a command and its streams. It wraps stderr, and keeps one moving line under all other
/// output that says what the program is busy with. Without a terminal, that is a plain line every half
/// minute.
class Screen : Uncopyable {
 public:
  explicit Screen(Context& outer);
  ~Screen();

  Context& context() { return inner_; }

 private:
  class Buffer : public std::streambuf {
   public:
    Buffer(Screen& screen, std::ostream& target, size_t columns)
        : screen_(screen), target_(target), columns_(columns) {}

   private:
    std::streamsize xsputn(const char* text, std::streamsize count) override;
    int_type overflow(int_type letter) override;
    int sync() override;

    Screen& screen_;
    std::ostream& target_;
    size_t columns_;
    std::string unfinished_;  // a line is wrapped once it is whole
  };

  void hear(const std::string& activity);
  void tick(const std::stop_token& stop);
  void draw();
  void erase();

  static constexpr double kLogSeconds = 30;

  Context& outer_;
  Buffer out_buffer_, err_buffer_;
  std::ostream out_{&out_buffer_};
  std::ostream err_{&err_buffer_};
  Context inner_;
  std::mutex mutex_;
  std::condition_variable_any never_;
  std::string activity_;
  size_t drawn_columns_ = 0;
  double began_s_ = steady_s();
  double next_log_s_ = began_s_ + kLogSeconds / 4;
  bool answered_ = false;  // Ctrl-C
  std::jthread ticker_;
  Scoped<std::function<void(const std::string&)>> listening_;
};

}  // namespace bench::cli
