#include "channel.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/socket.h>
#include <unistd.h>

#include <array>
#include <cstring>
#include <utility>

#include "bench/base/ranges.h"

namespace bench {
namespace {

void send_line(int socket, const std::string& line) {
  ::send(socket, (line + "\n").data(), line.size() + 1, MSG_NOSIGNAL);
}

}  // namespace

Error system_failure(const char* what) {
  const char* remedy = errno == EAGAIN ? "raise 'ulimit -u' or the container's limit on pids"
                       : errno == EMFILE || errno == ENFILE ? "raise the limit on open files, 'ulimit -n'"
                                                            : "check the limits that 'ulimit -a' shows";
  return Error(Exit::failed, "cannot {}: {}; {}", what, std::strerror(errno), remedy);
}

Channel::Channel(bool one_way) : one_way_(one_way) {
  std::array<int, 2> ends{};
  if ((one_way ? pipe2(ends.data(), O_CLOEXEC)
               : socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data())) != 0)
    throw system_failure("open a channel");
  ours_ = ends[0];
  if (one_way) fcntl(ours_, F_SETFL, O_NONBLOCK);
  theirs_ =
      fcntl(ends[1], F_DUPFD_CLOEXEC, kSecondChannel + 1);  // clear of the numbers that the child gives it
  close(ends[1]);
  if (theirs_ >= 0) return;
  close(ours_);
  errno = EMFILE;
  throw system_failure("open a channel");
}

Channel::~Channel() {
  close(ours_);
  if (theirs_ >= 0) close(theirs_);
}

bool Channel::receive_block(std::string& bytes) {
  if (!open_) return false;
  std::array<char, 1 << 16> block;
  const ssize_t count = one_way_ ? read(ours_, block.data(), block.size())
                                 : recv(ours_, block.data(), block.size(), MSG_DONTWAIT);
  if (count > 0) bytes.append(block.data(), count);
  return open_ = count > 0 || (count < 0 && (errno == EAGAIN || errno == EINTR));
}

bool Channel::receive(const std::function<void(const std::string&)>& on_line) {
  for (std::string block; receive_block(block) && !block.empty(); block.clear()) {
    for (const char letter : block) {
      if (letter == '\n') {
        on_line(std::exchange(partial_, {}));
      } else {
        partial_ += letter;
      }
    }
  }
  return open_;
}

void Channel::send(const std::string& line) const { send_line(ours_, line); }

void Channel::send_back(const std::string& line) const { send_line(theirs_, line); }

int Channel::release_their_end() { return std::exchange(theirs_, -1); }

void await(const std::vector<const Channel*>& channels) {
  auto readable = mapped(channels, [](const Channel* channel) {
    return pollfd{channel->open_ ? channel->ours_ : -1, POLLIN, 0};
  });
  poll(readable.data(), readable.size(), 100);
}

}  // namespace bench
