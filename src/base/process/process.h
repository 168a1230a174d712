#pragma once

#include <sys/types.h>

#include <csignal>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "channel.h"

namespace bench {

struct Ending {
  int status = 0;  // the exit status, if signal is 0
  int signal = 0;
};

/// "ended with status 1", or "ended on signal 9 (Killed)".
std::string to_string(const Ending& ending);

enum class Listen {
  channels,  // its stdout and stderr go to our stderr
  output,    // stdout and stderr together, on the first channel; whatever it starts ends with it
};

enum class Stdin { ours, empty };

/// A program, run with no shell, that dies with this object and with this process. Boost.Process has no way
/// to ask for the latter, or for a reaper, and those are most of the code.
class Child : Uncopyable {
 public:
  /// Throws Error if it cannot be started.
  Child(const std::vector<std::string>& arguments, Listen listen, Stdin input = Stdin::ours);
  ~Child();

  /// Passes on an interrupt that this process has had. A later one kills it.
  void pass_on_interrupts();
  bool is_stopped() const;
  bool has_ended() const;
  Ending wait();
  /// After wait(), for Listen::output: steady_s() when the program ended, which is before its reaper did.
  double ended_s() const { return *ended_s_; }
  /// Kills it without waiting, since a process that hangs in a driver may never end.
  void abandon();

  Channel first;
  Channel second;

 private:
  void kill_now() const;

  bool reaped_;                      // pid_ is then its reaper's
  std::shared_ptr<double> ended_s_;  // in memory that the reaper shares
  pid_t pid_ = 0;
  int interrupts_seen_ = 0;
  double first_interrupt_s_ = 0;
};

/// Whether it is an executable file, or the name of one on the PATH.
bool can_run(const std::string& program);

/// Runs a program to its end, passing interrupts on, and hands over each line of its output.
Ending run_process(const std::vector<std::string>& arguments,
                   const std::function<void(const std::string&)>& on_line);

inline constexpr size_t kKeptOutputBytes = size_t{16} << 20U;

struct TimedRun {
  std::optional<Ending> ending;  // none if it was killed at its time limit
  double wall_s = 0;
  std::string output;  // at least its last kKeptOutputBytes
};

/// The same for a program of which nothing is known. Its output is only kept, so as to take no time from it.
TimedRun run_timed(const std::vector<std::string>& arguments, double timeout_s, Stdin input);

/// Forks. The child, which dies with this process, gets nothing. The parent passes signals on until it has
/// ended.
std::optional<Ending> continue_in_child();

/// Tells a reaper to kill all below it. It passes SIGTERM on to its command.
constexpr int kKillAll = SIGUSR1;

/// Forks, and returns in the child, which is to become a command. This process stays as its reaper: it adopts
/// the command's orphans, and kills them all when the command ends or its own parent dies. It then ends as
/// the command did. A process group would do that only by taking the command out of reach of the terminal's
/// Ctrl-Z. All signals must be blocked. False if it could not fork.
bool fork_under_reaper(double& ended_s);

}  // namespace bench
