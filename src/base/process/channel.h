#pragma once

#include <functional>
#include <string>
#include <vector>

#include "bench/base/error.h"
#include "bench/base/scoped.h"

namespace bench {

/// "cannot WHAT", with errno's reason and the limit to raise.
Error system_failure(const char* what);

/// The descriptors on which a child talks to its parent.
constexpr int kParentChannel = 3;
constexpr int kSecondChannel = 4;

/// Lines of text to and from a child.
class Channel : Uncopyable {
 public:
  /// `one_way` makes it a pipe from the child, who unlike a socket can open that again as /dev/stdout.
  explicit Channel(bool one_way = false);
  ~Channel();

  /// Hands over the whole lines that have arrived, without waiting. False once the child has closed its end.
  bool receive(const std::function<void(const std::string&)>& on_line);
  /// In place of that: adds one block of what has arrived to `bytes`.
  bool receive_block(std::string& bytes);
  /// What has arrived since the last newline.
  const std::string& unfinished_line() const { return partial_; }
  void send(const std::string& line) const;
  /// From a forked child, which has this object too, to its parent.
  void send_back(const std::string& line) const;
  /// The other end's descriptor, for a library in this process in place of a child. The caller owns it.
  int release_their_end();

 private:
  friend class Child;
  friend void await(const std::vector<const Channel*>& channels);

  bool one_way_;
  int ours_ = -1;
  int theirs_ = -1;
  std::string partial_;
  bool open_ = true;
};

/// Returns when one of them has something to receive, on a signal, or after a tenth of a second.
void await(const std::vector<const Channel*>& channels);

}  // namespace bench
