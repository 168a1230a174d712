#include "bench/run/process.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <poll.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <csignal>
#include <cstring>
#include <utility>

#include "bench/core/clock.h"
#include "bench/core/error.h"
#include "bench/core/interrupt.h"

namespace bench {
namespace {

class Pipe {
 public:
  Pipe() {
    if (pipe2(ends_.data(), O_CLOEXEC) != 0) {
      throw Error(fmt::format("cannot open a pipe: {}", std::strerror(errno)), Exit::failed);
    }
  }
  Pipe(const Pipe&) = delete;
  Pipe& operator=(const Pipe&) = delete;
  ~Pipe() {
    close(ends_[0]);
    close_writer();
  }
  int reader() const { return ends_[0]; }
  int writer() const { return ends_[1]; }
  void close_writer() {
    if (ends_[1] >= 0) close(std::exchange(ends_[1], -1));
  }

 private:
  std::array<int, 2> ends_{};
};

class Child {
 public:
  Child(const std::vector<std::string>& arguments, Listen listen) {
    std::vector<char*> argv(arguments.size() + 1);
    std::ranges::transform(arguments, argv.begin(),
                           [](const std::string& word) { return const_cast<char*>(word.c_str()); });
    Pipe failure;  // closed by a successful exec
    const pid_t parent = getpid();
    pid_ = fork();
    int error = errno;
    if (pid_ == 0) {
      prctl(PR_SET_PDEATHSIG, SIGKILL);
      if (getppid() != parent) _exit(1);
      const int heard = listen == Listen::output ? STDERR_FILENO : kParentPipe;
      dup2(output_.writer(), heard);
      fcntl(heard, F_SETFD, 0);
      dup2(STDERR_FILENO, STDOUT_FILENO);
      execvp(argv[0], argv.data());
      error = errno;
      _exit(write(failure.writer(), &error, sizeof error) > 0 ? 127 : 1);
    }
    output_.close_writer();
    failure.close_writer();
    if (pid_ < 0 || read(failure.reader(), &error, sizeof error) > 0) {
      if (pid_ > 0) wait();
      throw Error(fmt::format("cannot run '{}': {}; check the path", arguments[0], std::strerror(error)));
    }
  }
  Child(const Child&) = delete;
  Child& operator=(const Child&) = delete;
  ~Child() {
    if (pid_ <= 0) return;
    send(SIGKILL);
    wait();
  }

  int output() const { return output_.reader(); }
  void send(int signal) const { kill(pid_, signal); }

  Ending wait() {
    int status = 0;
    while (waitpid(pid_, &status, 0) < 0 && errno == EINTR) {
    }
    pid_ = 0;
    return WIFSIGNALED(status) ? Ending{0, WTERMSIG(status)} : Ending{WEXITSTATUS(status), 0};
  }

 private:
  Pipe output_;
  pid_t pid_ = 0;
};

}  // namespace

std::string to_string(const Ending& ending) {
  return ending.signal != 0 ? fmt::format("ended on signal {} ({})", ending.signal, strsignal(ending.signal))
                            : fmt::format("ended with status {}", ending.status);
}

Ending run_process(const std::vector<std::string>& arguments, Listen listen,
                   const std::function<void(const std::string&)>& on_line) {
  Child child(arguments, listen);
  std::string line;
  std::array<char, 1 << 16> block{};
  int seen = 0;
  double first_interrupt_s = 0;
  while (true) {
    if (interrupts() > seen) {
      if (seen == 0) first_interrupt_s = steady_s();
      seen = interrupts();
      // timeout(1) sends its signal twice in a row; only a person asks again a second later.
      child.send(steady_s() - first_interrupt_s > 1 ? SIGKILL : SIGTERM);
    }
    pollfd readable{child.output(), POLLIN, 0};
    if (poll(&readable, 1, 500) <= 0) continue;
    const ssize_t count = read(child.output(), block.data(), block.size());
    if (count < 0 && errno == EINTR) continue;
    if (count <= 0) return child.wait();
    for (const char letter : std::string_view(block.data(), count)) {
      if (letter == '\n') {
        on_line(std::exchange(line, {}));
      } else {
        line += letter;
      }
    }
  }
}

}  // namespace bench
