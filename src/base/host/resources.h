// The limits that Linux puts on a process, for saying which of them a failure ran into.
#pragma once

#include <cstdint>
#include <optional>
#include <stdexcept>
#include <string>

namespace bench::io {

/// Its text names the limit and the remedy.
struct OutOfResources : std::runtime_error {
  using std::runtime_error::runtime_error;
};

/// Throws OutOfResources unless this many more threads can run at once. OpenMP would abort the process.
void check_threads(int64_t count);

/// "raise 'ulimit -v', which allows 700 MiB", if the address space is limited to less than the machine's
/// memory.
std::optional<std::string> address_space_remedy();

/// The same for open files, if fewer than `needed` are allowed.
std::optional<std::string> open_files_remedy(int64_t needed = INT64_MAX);

}  // namespace bench::io
