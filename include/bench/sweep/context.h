#pragma once

#include <ostream>

#include "bench/base/flag.h"
#include "bench/base/text.h"
#include "bench/results/observer.h"
#include "bench/results/request.h"

namespace bench {

class Executor;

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
  size_t columns = kAnyWidth;  // of `out`. Text for people is wrapped to it, and formats for programs are not
  size_t err_columns = kAnyWidth;
};

}  // namespace bench
