#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "bench/base/clock.h"
#include "bench/base/files.h"
#include "bench/base/text.h"
#include "process.h"

namespace bench {
namespace {

std::vector<int> numbers_in(const io::Path& folder) {
  std::vector<int> numbers;
  std::error_code error;
  for (std::filesystem::directory_iterator entry(folder, error); !error && entry != end(entry);
       entry.increment(error)) {
    if (const auto number = parse_integer(entry->path().filename().string()))
      numbers.push_back(static_cast<int>(*number));
  }
  return numbers;
}

/// Those that it may kill. Their own children are then this process's.
bool kill_children() {
  const std::string parent = "\nPPid:\t" + std::to_string(getpid()) + "\n";
  bool any = false;
  for (const pid_t pid : numbers_in("/proc")) {
    const std::string status = io::read_if_present("/proc/" + std::to_string(pid) + "/status");
    if (status.find(parent) == std::string::npos || kill(pid, SIGKILL) != 0) continue;
    waitpid(pid, nullptr, 0);
    any = true;
  }
  return any;
}

/// The command's status.
int wait_for(pid_t command) {
  sigset_t wanted;
  sigemptyset(&wanted);
  for (const int signal : {SIGCHLD, SIGTERM, kKillAll}) sigaddset(&wanted, signal);
  while (true) {
    const int signal = sigwaitinfo(&wanted, nullptr);
    if (signal == SIGTERM || signal == kKillAll) kill(command, signal == SIGTERM ? SIGTERM : SIGKILL);
    int status = 0;
    for (pid_t ended = 0; (ended = waitpid(-1, &status, WNOHANG)) > 0;) {
      if (ended == command) return status;
    }
  }
}

[[noreturn]] void end_as(int status) {
  if (WIFSIGNALED(status)) {
    prctl(PR_SET_DUMPABLE, 0);
    std::signal(WTERMSIG(status), SIG_DFL);
    sigset_t fatal;
    sigemptyset(&fatal);
    sigaddset(&fatal, WTERMSIG(status));
    sigprocmask(SIG_UNBLOCK, &fatal, nullptr);
    raise(WTERMSIG(status));
  }
  _exit(WEXITSTATUS(status));
}

}  // namespace

bool fork_under_reaper(double& ended_s) {
  prctl(PR_SET_CHILD_SUBREAPER, 1);
  prctl(PR_SET_PDEATHSIG, kKillAll);
  std::signal(SIGCHLD, SIG_DFL);
  const pid_t command = fork();
  if (command == 0) prctl(PR_SET_PDEATHSIG, SIGKILL);
  if (command <= 0) return command == 0;
  prctl(PR_SET_NAME, "bench-reaper");
  for (const int descriptor : numbers_in("/proc/self/fd")) close(descriptor);  // locks, and others' channels
  const int status = wait_for(command);
  ended_s = steady_s();
  while (waitpid(-1, nullptr, WNOHANG) >= 0 && kill_children()) {
  }
  end_as(status);
}

}  // namespace bench
