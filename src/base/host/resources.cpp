#include "resources.h"

#include <fmt/format.h>
#include <pthread.h>
#include <sys/mman.h>
#include <sys/resource.h>

#include <latch>
#include <vector>

#include "bench/base/text.h"
#include "host.h"

namespace bench::io {
namespace {

std::optional<rlim_t> limit_below(int resource, int64_t bound) {
  rlimit limit{};
  const bool below = getrlimit(resource, &limit) == 0 && limit.rlim_cur < static_cast<rlim_t>(bound);
  return below ? std::optional(limit.rlim_cur) : std::nullopt;
}

bool has_room_for_a_stack() {
  const size_t bytes = limit_below(RLIMIT_STACK, INT64_MAX).value_or(size_t{8} << 20U);
  void* stack = mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  return stack != MAP_FAILED && munmap(stack, bytes) == 0;
}

}  // namespace

void check_threads(int64_t count) {
  // A std::thread would also take one of malloc's arenas, and with it 64 MiB of address space.
  std::latch counted_all(1);
  const auto wait = [](void* latch) -> void* {
    static_cast<std::latch*>(latch)->wait();
    return nullptr;
  };
  std::vector<pthread_t> threads(count);
  int64_t started = 0;
  while (started < count && pthread_create(&threads[started], nullptr, wait, &counted_all) == 0) ++started;
  const bool no_room = started < count && !has_room_for_a_stack();
  counted_all.count_down();
  for (int64_t i = 0; i < started; ++i) pthread_join(threads[i], nullptr);
  if (started == count) return;
  throw OutOfResources(
      fmt::format("ran out of {}: only {} of {} could be started; {}, or lower --threads and --num_workers",
                  no_room ? "address space" : "threads", started, counted(count, "more thread"),
                  no_room ? address_space_remedy().value_or("lower 'ulimit -s'")
                          : "raise 'ulimit -u' or the container's limit on pids"));
}

std::optional<std::string> address_space_remedy() {
  for (const auto& [resource, flag] : {std::pair(RLIMIT_AS, 'v'), {RLIMIT_DATA, 'd'}}) {
    if (const auto bytes = limit_below(resource, memory_bytes()))
      return fmt::format("raise 'ulimit -{}', which allows {}", flag,
                         bytes_text(static_cast<double>(*bytes)));
  }
  return std::nullopt;
}

std::optional<std::string> open_files_remedy(int64_t needed) {
  const auto files = limit_below(RLIMIT_NOFILE, needed);
  return files ? std::optional(fmt::format("raise 'ulimit -n', which allows {} open files", *files))
               : std::nullopt;
}

}  // namespace bench::io
