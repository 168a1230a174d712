#include "interrupt.h"

#include <atomic>
#include <csignal>

#include "bench/base/error.h"

namespace bench {
namespace {

std::atomic<int> signal_count{0};
std::atomic<int> continuation_count{0};

}  // namespace

void catch_interrupts() {
  struct sigaction action = {};
  action.sa_handler = [](int) { ++signal_count; };
  sigaction(SIGINT, &action, nullptr);
  sigaction(SIGTERM, &action, nullptr);
  struct sigaction hangup = {};
  sigaction(SIGHUP, nullptr, &hangup);
  if (hangup.sa_handler != SIG_IGN) sigaction(SIGHUP, &action, nullptr);  // nohup's choice stands
  action.sa_handler = [](int) { ++continuation_count; };
  action.sa_flags = SA_RESTART;
  sigaction(SIGCONT, &action, nullptr);
}

int interrupts() { return signal_count; }

void throw_if_interrupted() {
  if (interrupts() > 0) throw Error("interrupted", Exit::interrupted);
}

int continuations() { return continuation_count; }

}  // namespace bench
