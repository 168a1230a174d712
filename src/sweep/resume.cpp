#include <fmt/format.h>

#include "bench/core/error.h"
#include "bench/core/json.h"
#include "bench/core/version.h"
#include "bench/io/host.h"
#include "start.h"

namespace bench {
namespace {

/// What `path` holds of this sweep, without the runs that are to be tried again.
report::ResultFile resumed(const std::string& path, const std::vector<PlannedRun>& jobs) {
  report::ResultFile file = report::ResultFile::read(path);
  const auto refuse = [&](const char* problem) {
    return Error(
        fmt::format("cannot resume '{}': {}; repeat the command that made it, or give --json another file",
                    path, problem));
  };
  if (to_json(file.tool()) != to_json(this_tool())) throw refuse("another build of bench wrote it");
  std::set<RunKey> planned;
  for (const PlannedRun& job : jobs) planned.insert(job.key);
  for (size_t i = file.runs().size(); i-- > 0;) {
    const Result& run = file.runs()[i];
    if (!planned.contains({run.case_id, run.repeat}))
      throw refuse("it holds runs that these flags do not ask for");
    if (!run.machine.cpu.empty() && run.machine.cpu != io::cpu_name())
      throw refuse("it was measured on another machine");
    if (run.status == Status::interrupted || run.status == Status::failed || run.has_note(kPaused))
      file.remove(i);
  }
  return file;
}

}  // namespace

report::ResultFile resume(ResultWriter& writer, const std::vector<PlannedRun>& jobs) {
  const auto progress = [&](const report::ResultFile& file) { return file.runs().size() % jobs.size(); };
  std::optional<std::pair<io::Path, report::ResultFile>> best;
  std::exception_ptr refusal;
  for (const io::Path& path : writer.earlier_files()) {
    try {
      report::ResultFile file = resumed(path, jobs);
      if (!best || progress(file) >= progress(best->second)) best = {path, std::move(file)};
    } catch (const Error&) {
      if (!refusal) refusal = std::current_exception();
    }
  }
  if (!best && refusal) std::rethrow_exception(refusal);
  if (!best) return {};
  writer.carry_on(best->first);
  return std::move(best->second);
}

}  // namespace bench
