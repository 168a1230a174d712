#pragma once

#include <functional>
#include <string>
#include <vector>

namespace bench {

struct Ending {
  int status = 0;  // the exit status, if signal is 0
  int signal = 0;
};

/// "ended with status 1", or "ended on signal 9 (Killed)".
std::string to_string(const Ending& ending);

/// The descriptor on which a child talks to its parent.
constexpr int kParentPipe = 3;

enum class Listen {
  parent_pipe,  // its stdout and stderr go to our stderr
  output,       // stdout and stderr together
};

/// Runs a program, with no shell, and hands over each line that it writes. An interrupt is passed on, a later
/// one kills it, and it dies with this process. Throws Error if it cannot be started.
Ending run_process(const std::vector<std::string>& arguments, Listen listen,
                   const std::function<void(const std::string&)>& on_line);

}  // namespace bench
