#include <unistd.h>

#include <csignal>
#include <iostream>

#include "base/interrupt.h"
#include "base/terminal.h"
#include "cli/cli.h"
#include "cli/worker/launcher.h"

int main(int argc, char** argv) {
  bench::catch_interrupts();
  // A reader that goes away, or a limit on file sizes, is an error to report, and must not cost the result
  // file.
  std::signal(SIGPIPE, SIG_IGN);
  std::signal(SIGXFSZ, SIG_IGN);
  const bench::Arguments arguments(argv + 1, argv + argc);
  if (!arguments.empty() && arguments[0] == bench::kWorkerCommand)
    bench::serve({arguments.begin() + 1, arguments.end()});

  const auto command = [&](bench::Executor& executor) {
    bench::Context context{executor,
                           std::cout,
                           std::cerr,
                           bench::terminal_for(isatty(STDERR_FILENO) != 0),
                           bench::terminal_columns(STDOUT_FILENO),
                           bench::terminal_columns(STDERR_FILENO)};
    return bench::cli::main(arguments, context);
  };
  if (const auto launch = bench::launched_as()) return bench::join_launched_job(*launch, command);
  bench::WorkerExecutor executor;
  return command(executor);
}
