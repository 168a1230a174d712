#include <unistd.h>

#include <csignal>
#include <iostream>

#include "bench/cli/cli.h"
#include "bench/core/interrupt.h"

int main(int argc, char** argv) {
  bench::catch_interrupts();
  std::signal(SIGPIPE, SIG_IGN);  // a reader that goes away must not cost the result file
  const bench::cli::Arguments arguments(argv + 1, argv + argc);
  if (!arguments.empty() && arguments[0] == bench::kWorkerCommand)
    bench::serve({arguments.begin() + 1, arguments.end()});

  bench::WorkerExecutor executor;
  const char* term = std::getenv("TERM");
  const bool terminal = isatty(STDERR_FILENO) != 0 && term != nullptr && std::string_view(term) != "dumb";
  bench::cli::Context context{executor, std::cout, std::cerr, terminal};
  return bench::cli::main(arguments, context);
}
