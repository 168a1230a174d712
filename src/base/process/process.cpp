#include "process.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <cstring>
#include <utility>

#include "base/environment.h"
#include "base/host/host.h"
#include "base/interrupt.h"
#include "bench/base/clock.h"
#include "bench/base/error.h"
#include "bench/base/ranges.h"
#include "bench/base/text.h"

namespace bench {
namespace {

pid_t fork_mortal() {
  const pid_t parent = getpid();
  const pid_t pid = fork();
  if (pid < 0) throw system_failure("start a process");
  if (pid == 0 && (prctl(PR_SET_PDEATHSIG, SIGKILL) != 0 || getppid() != parent)) _exit(1);
  return pid;
}

Ending ending_of(pid_t pid, int status) {
  // LLVM's OpenMP leaves this file behind unless its process ends through exit().
  unlink(("/dev/shm/__KMP_REGISTERED_LIB_" + std::to_string(pid) + "_" + std::to_string(getuid())).c_str());
  return WIFSIGNALED(status) ? Ending{0, WTERMSIG(status)} : Ending{WEXITSTATUS(status), 0};
}

std::shared_ptr<double> shared_with_children() {
  void* page = mmap(nullptr, sizeof(double), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
  if (page == MAP_FAILED) throw system_failure("start a process");
  return {static_cast<double*>(page), [](double* mapped) { munmap(mapped, sizeof(double)); }};
}

class AllSignalsBlocked : Uncopyable {
 public:
  AllSignalsBlocked() {
    sigset_t all;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before_);
  }
  ~AllSignalsBlocked() { undo(); }
  void undo() const { pthread_sigmask(SIG_SETMASK, &before_, nullptr); }

 private:
  sigset_t before_{};
};

}  // namespace

std::string to_string(const Ending& ending) {
  return ending.signal != 0 ? fmt::format("ended on signal {} ({})", ending.signal, strsignal(ending.signal))
                            : fmt::format("ended with status {}", ending.status);
}

Child::Child(const std::vector<std::string>& arguments, Listen listen, Stdin input)
    : first(listen == Listen::output), reaped_(listen == Listen::output), ended_s_(shared_with_children()) {
  auto argv = mapped(arguments, [](const std::string& word) { return const_cast<char*>(word.c_str()); });
  argv.push_back(nullptr);
  Channel failure;                  // closed by a successful exec
  const AllSignalsBlocked blocked;  // or one might reach the child while it still has this process's handlers
  pid_ = fork_mortal();
  int error = 0;
  if (pid_ == 0 && (!reaped_ || fork_under_reaper(*ended_s_))) {
    dup2(first.theirs_, listen == Listen::output ? STDERR_FILENO : kParentChannel);
    if (listen == Listen::channels) dup2(second.theirs_, kSecondChannel);
    dup2(STDERR_FILENO, STDOUT_FILENO);
    if (input == Stdin::empty) dup2(open("/dev/null", O_RDONLY | O_CLOEXEC), STDIN_FILENO);
    io::restore_affinity();
    std::signal(SIGTERM, SIG_DFL);
    blocked.undo();
    execvp(argv[0], argv.data());
  }
  if (pid_ == 0) {
    error = errno;
    _exit(write(failure.theirs_, &error, sizeof error) > 0 ? 127 : 1);
  }
  blocked.undo();
  for (Channel* channel : {&first, &second, &failure}) close(channel->release_their_end());
  if (read(failure.ours_, &error, sizeof error) > 0) {
    wait();
    throw Error("cannot run '{}': {}; check the path", arguments[0], std::strerror(error));
  }
}

Child::~Child() {
  if (pid_ <= 0) return;
  kill_now();
  wait();
}

void Child::pass_on_interrupts() {
  if (interrupts() == interrupts_seen_ || pid_ <= 0) return;
  if (std::exchange(interrupts_seen_, interrupts()) == 0) first_interrupt_s_ = steady_s();
  // timeout(1) sends its signal twice in a row; only a person asks again a second later.
  if (steady_s() - first_interrupt_s_ > 1) {
    kill_now();
  } else {
    kill(pid_, SIGTERM);
  }
}

void Child::kill_now() const {
  kill(pid_, reaped_ ? kKillAll : SIGKILL);
  if (reaped_) kill(pid_, SIGCONT);
}

void Child::abandon() {
  if (pid_ > 0) kill_now();
  pid_ = 0;
}

bool Child::is_stopped() const {
  siginfo_t change{};
  return waitid(P_PID, pid_, &change, WSTOPPED | WNOHANG | WNOWAIT) == 0 && change.si_pid != 0;
}

bool Child::has_ended() const {
  siginfo_t change{};
  return waitid(P_PID, pid_, &change, WEXITED | WNOHANG | WNOWAIT) != 0 || change.si_pid != 0;
}

Ending Child::wait() {
  int status = 0;
  while (waitpid(pid_, &status, 0) < 0 && errno == EINTR) {
  }
  return ending_of(std::exchange(pid_, 0), status);
}

bool can_run(const std::string& program) {
  const std::string path = program.find('/') == std::string::npos ? variable("PATH") : "";
  return std::ranges::any_of(split(path, ':'), [&](const std::string& folder) {
    return access((folder.empty() ? program : folder + "/" + program).c_str(), X_OK) == 0;
  });
}

Ending run_process(const std::vector<std::string>& arguments,
                   const std::function<void(const std::string&)>& on_line) {
  Child child(arguments, Listen::output);
  while (child.first.receive(on_line)) {
    child.pass_on_interrupts();
    await({&child.first});
  }
  if (!child.first.unfinished_line().empty()) on_line(child.first.unfinished_line());
  return child.wait();
}

TimedRun run_timed(const std::vector<std::string>& arguments, double timeout_s, Stdin input) {
  constexpr double kLongestWaitSeconds = 1;  // any more, and this process was paused, with its command
  constexpr useconds_t kNapMicroseconds = 5000;
  constexpr double kResolutionSeconds = 1e-3;
  Child child(arguments, Listen::output, input);
  const double began_s = steady_s();
  TimedRun run;
  double running_s = 0;
  // It may close its output long before it ends.
  for (bool open = true; (open = child.first.receive_block(run.output)) || !child.has_ended();) {
    if (run.output.size() > 2 * kKeptOutputBytes) run.output.erase(0, run.output.size() - kKeptOutputBytes);
    const double before_s = std::exchange(run.wall_s, steady_s() - began_s);
    running_s += std::min(run.wall_s - before_s, kLongestWaitSeconds);
    if (running_s > timeout_s) return run;
    child.pass_on_interrupts();
    open ? await({&child.first}) : static_cast<void>(usleep(kNapMicroseconds));
  }
  run.ending = child.wait();
  run.wall_s = std::max(child.ended_s() - began_s, kResolutionSeconds);
  return run;
}

std::optional<Ending> continue_in_child() {
  const pid_t pid = fork_mortal();
  if (pid == 0) return std::nullopt;
  int status = 0;
  while (waitpid(pid, &status, 0) < 0 && errno == EINTR) kill(pid, SIGTERM);
  return ending_of(pid, status);
}

}  // namespace bench
