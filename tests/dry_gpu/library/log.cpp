#include <fcntl.h>
#include <unistd.h>

#include <cstdio>

#include "dry_gpu.h"

namespace bench::dry {

void log(const std::string& lines) {
  const char* path = std::getenv("DRY_LOG");
  if (path == nullptr) return;
  // One write, so that the graphs of several processes do not mix.
  const std::string text = lines + "\n";
  const int file = open(path, O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0644);
  if (write(file, text.data(), text.size()) != std::ssize(text)) {
    std::perror("the dry GPU cannot write DRY_LOG");
    std::abort();
  }
  close(file);
}

bool logs_all() { return std::getenv("DRY_ALL") != nullptr; }

cudaError_t& last_error() {
  thread_local cudaError_t error = cudaSuccess;
  return error;
}

cudaError_t broken(const std::string& rule, cudaError_t error) {
  log("BROKEN " + rule);
  std::fprintf(stderr, "dry GPU: BROKEN %s\n", rule.c_str());
  return last_error() = error;
}

}  // namespace bench::dry
