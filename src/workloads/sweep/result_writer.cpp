#include "result_writer.h"

#include <unistd.h>

#include <algorithm>
#include <utility>

#include "base/host/host.h"
#include "bench/base/error.h"
#include "bench/base/text.h"
#include "results/compare/cases.h"
#include "results/json.h"
#include "results/text/wording.h"
#include "results/version.h"

namespace bench {

namespace {

constexpr int kMostPartials = 1000;  // that --resume looks for

/// The files that --resume might go on with: the file itself, then its newer partial ones.
std::vector<io::Path> earlier_files(const io::Path& path) {
  if (path.empty() || io::is_stream(path))
    throw Error("--resume needs the sweep's --json FILE, and no pipe or device");
  if (!has_content(path)) return {};
  std::vector<io::Path> files = {path};
  for (int number = 1; number <= kMostPartials; ++number) {
    const io::Path partial = partial_path(path, number);
    if (has_content(partial) &&
        std::filesystem::last_write_time(partial) >= std::filesystem::last_write_time(path))
      files.push_back(partial);
  }
  return files;
}

bool is_a_gpus(const report::ResultFile& file) {
  return has_gpu_run(file.runs()) || (file.health() && file.health()->machine.gpu);
}

/// Of the facts that the run has. One that never began has none.
bool is_from_here(const Result& run, Executor& executor, std::optional<GpuList>& found) {
  const Machine& machine = run.machine;
  if (!machine.cpu.empty() && machine.cpu != io::cpu_name()) return false;
  if (machine.host_id && machine.host_id != io::host_id()) return false;
  if (!machine.gpu) return true;
  if (!found) found = executor.list_gpus();
  const std::vector<int64_t>& numbers = run.spec.device.gpus;
  if (numbers.empty() || numbers[0] >= std::ssize(found->gpus)) return false;
  const Gpu& gpu = found->gpus[numbers[0]];
  return machine.gpu == gpu.name && machine.gpu_id == gpu.id && machine.driver == found->driver;
}

/// What `path` holds of this sweep, without the runs that are to be tried again.
report::ResultFile resumed(const std::string& path, const std::vector<PlannedRun>& jobs, Executor& executor) {
  report::ResultFile file = report::ResultFile::read(path);
  const auto refuse = [&](const char* problem) {
    return Error("cannot resume '{}': {}; repeat the command that made it, or give --json another file", path,
                 problem);
  };
  if (to_json(file.tool()) != to_json(this_tool())) throw refuse("another build of bench wrote it");
  std::optional<GpuList> gpus;
  std::set<RunKey> planned;
  for (const PlannedRun& job : jobs) planned.insert(job.key);
  for (size_t i = file.runs().size(); i-- > 0;) {
    const Result& run = file.runs()[i];
    if (!planned.contains({run.case_id, run.repeat}))
      throw refuse("it holds runs that these flags do not ask for");
    if (!is_from_here(run, executor, gpus))
      throw refuse("it was measured on another machine, container, GPU or driver");
    if (run.status == Status::interrupted || run.status == Status::failed || run.timing_fault())
      file.remove(i);
  }
  return file;
}

}  // namespace

ResultWriter::ResultWriter(io::Path path, FileUses& uses) : path_(std::move(path)) {
  uses.add_output(path_, FileKind::result);
  try {
    if (!has_content(path_)) return;
    const report::ResultFile old = report::ResultFile::read(path_);
    old_worth_ = worth_of(old);
    old_is_a_gpus_ = is_a_gpus(old);
  } catch (const Error&) {
    old_worth_ = Worth::nothing;  // it is damaged
  }
}

ResultWriter::Worth ResultWriter::worth_of(const report::ResultFile& file) {
  const Runs& runs = file.runs();
  const auto counts = [](const Result& run) { return speed_of(run).has_value(); };
  const auto is_whole = [&](const Result& run) { return counts(run) && !run.has_note(kTimeLimit); };
  // An acceptance that finds a fault has done its job, and an older pass must not stand.
  if (file.health()) return file.health()->interrupted ? Worth::some_finished : Worth::all_finished;
  if (std::ranges::any_of(runs, counts))
    return std::ranges::all_of(runs, is_whole) && !is_cut_short(runs) ? Worth::all_finished
                                                                      : Worth::some_finished;
  return std::ranges::all_of(runs, [](const Result& run) { return run.epochs.empty(); }) ? Worth::nothing
                                                                                         : Worth::some_steps;
}

io::Path ResultWriter::free_partial() const {
  for (int number = 1;; ++number) {
    io::Path partial = partial_path(path_, number);
    try {
      if (!has_content(partial) || worth_of(report::ResultFile::read(partial)) < Worth::some_finished)
        return partial;
    } catch (const Error&) {
      continue;
    }
  }
}

void ResultWriter::save_so_far(const report::ResultFile& file) {
  if (!path_.empty() && !io::is_stream(path_)) save(file, false);
}

void ResultWriter::save(const report::ResultFile& file, bool ran_to_its_end) {
  const Worth worth = std::min(worth_of(file), ran_to_its_end ? Worth::all_finished : Worth::some_steps);
  if (old_worth_ == Worth::nothing || (worth >= old_worth_ && (!old_is_a_gpus_ || is_a_gpus(file)))) {
    io::replace_file(path_, file.json());
    old_worth_ = Worth::nothing;
    if (!partial_.empty()) unlink(std::exchange(partial_, {}).c_str());
  } else if (worth > Worth::nothing || std::ranges::count(file.runs(), Status::failed, &Result::status) > 0) {
    if (partial_.empty()) partial_ = free_partial();
    io::replace_file(partial_, file.json(), path_);
  }
}

std::string ResultWriter::finish(const report::ResultFile& file, bool ran_to_its_end) {
  if (path_.empty()) return "";
  save(file, ran_to_its_end);
  if (old_worth_ == Worth::nothing) return "";
  const bool from_a_cpu = old_is_a_gpus_ && !is_a_gpus(file);
  std::string text =
      fmt::format("'{}' keeps its earlier result, since {}", path_.string(),
                  from_a_cpu ? "that is a GPU's and this one a CPU's" : "this one did not finish soundly");
  if (!partial_.empty()) text += "; it is in '" + partial_.string() + "'";
  return report::note_line({.text = text});
}

report::ResultFile ResultWriter::resume(const std::vector<PlannedRun>& jobs, Executor& executor) {
  const auto progress = [&](const report::ResultFile& file) { return file.runs().size() % jobs.size(); };
  std::optional<std::pair<io::Path, report::ResultFile>> best;
  std::exception_ptr refusal;
  for (const io::Path& path : earlier_files(path_)) {
    try {
      report::ResultFile file = resumed(path, jobs, executor);
      if (!best || progress(file) >= progress(best->second)) best = {path, std::move(file)};
    } catch (const Error&) {
      if (!refusal) refusal = std::current_exception();
    }
  }
  if (!best && refusal) std::rethrow_exception(refusal);
  if (!best) return {};
  if (best->first == path_) {
    old_worth_ = Worth::nothing;
  } else {
    partial_ = best->first;
  }
  return std::move(best->second);
}

}  // namespace bench
