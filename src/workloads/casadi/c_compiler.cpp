#include "c_compiler.h"

#include <fmt/format.h>

#include "base/activity.h"
#include "base/environment.h"
#include "base/host/host.h"
#include "base/interrupt.h"
#include "base/process/process.h"
#include "bench/base/error.h"
#include "bench/base/text.h"

namespace bench {
namespace {

constexpr int kTimedOut = 124;  // timeout(1)'s status; it ends the compiler's own children too

/// None if the compiler takes too long. That is remembered, so that a sweep waits for it once.
std::optional<io::Path> build_library(const std::string& source, const std::string& level, double timeout_s) {
  const std::string compiler = find_c_compiler();
  std::string identity = source + level + io::cpu_name() + join(io::cpu_features(), " ");
  run_process({compiler, "--version"}, [&](const std::string& line) { identity += line; });
  io::Path library = io::cache_dir() / "functions" / (io::sha256(identity).substr(0, 24) + ".so");
  const io::Path too_slow = library.string() + ".timeout";
  if (io::is_there(library)) return library;
  if (parse_real(io::read_if_present(too_slow)) >= timeout_s) return std::nullopt;
  io::make_folders(library.parent_path());
  try {
    io::check_writable(library);
  } catch (const Error& error) {
    throw Error(std::string(error.what()) + " as BENCH_CACHE");
  }

  announce("compiling");
  const io::TemporaryFile input;
  const io::TemporaryFile output;
  io::replace_file(input.path(), source);
  std::string complaint;
  const Ending ending =
      run_process({"timeout", fmt::format("{:f}", timeout_s), compiler, level, "-march=native", "-fPIC",
                   "-shared", "-x", "c", input.path(), "-o", output.path(), "-lm"},
                  [&](const std::string& line) { complaint = complaint.empty() ? line : complaint; });
  throw_if_interrupted();
  if (ending.status == kTimedOut) {
    io::replace_file(too_slow, fmt::format("{}", timeout_s));
    return std::nullopt;
  }
  if (ending.status != 0 || ending.signal != 0)
    throw Error(Exit::failed, "{} {}: {}; set CC to another C compiler", compiler, to_string(ending),
                complaint);
  io::replace_file(library, io::read_file(output.path(), SIZE_MAX));
  return library;
}

}  // namespace

std::string find_c_compiler() {
  if (const std::string chosen = variable("CC"); !chosen.empty()) return can_run(chosen) ? chosen : "";
  for (const char* name : {"cc", "gcc", "clang"}) {
    if (can_run(name)) return name;
  }
  return "";
}

io::Path compile_c(const std::string& source, double timeout_s, Result& result) {
  if (auto library = build_library(source, "-O3", timeout_s)) {
    result.optimisations.emplace_back("-O3 -march=native");
    return *library;
  }
  auto library = build_library(source, "-O1", 5 * timeout_s);
  if (!library)
    throw Error("the C compiler took too long, even with -O1; raise --compile-time", Exit::failed);
  result.optimisations.emplace_back("-O1 -march=native");
  add_warning(
      result.notes, "built_with_o1",
      "with -O3 the C compiler took over {:g} s on {}, so it was built with -O1, which may be slower; "
      "raise --compile-time",
      timeout_s, result.spec.model);
  return *library;
}

}  // namespace bench
