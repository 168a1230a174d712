#pragma once

#include <iosfwd>
#include <string>
#include <vector>

#include "bench/run/worker.h"

namespace bench::cli {

using Arguments = std::vector<std::string>;

/// What a command reaches the world through, so that tests can stand in for it.
struct Context {
  Executor& executor;
  std::ostream& out;      // results
  std::ostream& err;      // progress and warnings
  bool terminal = false;  // whether `err` is one
};

/// Runs the command that `arguments` name, and returns the exit status.
int main(const Arguments& arguments, Context& context);

}  // namespace bench::cli
