#pragma once

#include <iosfwd>
#include <string>
#include <vector>

#include "bench/run/worker.h"

namespace bench::cli {

using Arguments = std::vector<std::string>;

/// What stderr can show.
enum class Terminal { none, plain, colour };

/// For a stream that is a terminal or not, by $TERM and $NO_COLOR.
Terminal terminal_for(bool is_terminal);

/// What a command reaches the world through, so that tests can stand in for it.
struct Context {
  Executor& executor;
  std::ostream& out;  // results
  std::ostream& err;  // progress and warnings
  Terminal terminal = Terminal::none;
};

/// Runs the command that `arguments` name, and returns the exit status.
int main(const Arguments& arguments, Context& context);

}  // namespace bench::cli
