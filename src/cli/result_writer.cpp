#include "result_writer.h"

#include <fmt/format.h>

#include <algorithm>
#include <ostream>
#include <utility>

#include "bench/core/error.h"
#include "bench/core/text.h"
#include "bench/report/cases.h"

namespace bench::cli {

ResultWriter::ResultWriter(io::Path path, FileUses& uses) : path_(std::move(path)) {
  uses.add_output(path_, FileKind::result);
  if (!has_content(path_)) return;
  try {
    old_worth_ = worth_of(report::ResultFile::read(path_));
  } catch (const Error&) {
    return;  // it is damaged
  }
  uses.add_output(partial_path(path_), FileKind::result);
}

ResultWriter::Worth ResultWriter::worth_of(const report::ResultFile& file) {
  const report::Runs& runs = file.runs();
  if (std::ranges::any_of(runs, &Result::finished)) {
    const bool whole = std::ranges::all_of(runs, &Result::finished) && !report::is_cut_short(runs);
    return whole ? Worth::all_finished : Worth::some_finished;
  }
  return std::ranges::all_of(runs, [](const Result& run) { return run.epochs.empty(); }) ? Worth::nothing
                                                                                         : Worth::some_steps;
}

std::optional<io::Path> ResultWriter::resume() {
  if (path_.empty() || io::is_stream(path_))
    throw Error("--resume needs the sweep's --json FILE, and no pipe or device");
  if (!has_content(path_)) return std::nullopt;
  const io::Path partial = partial_path(path_);
  has_partial_ = has_content(partial) &&
                 std::filesystem::last_write_time(partial) >= std::filesystem::last_write_time(path_);
  if (has_partial_) return partial;
  old_worth_ = Worth::nothing;  // its finished runs are carried on
  return path_;
}

void ResultWriter::save_so_far(const report::ResultFile& file) {
  if (!path_.empty() && !io::is_stream(path_)) save(file, false);
}

void ResultWriter::save(const report::ResultFile& file, bool ran_to_its_end) {
  const Worth worth = std::min(worth_of(file), ran_to_its_end ? Worth::all_finished : Worth::some_steps);
  if (worth >= old_worth_) {
    io::replace_file(path_, file.json());
    old_worth_ = Worth::nothing;
    if (std::error_code ignored; std::exchange(has_partial_, false))
      std::filesystem::remove(partial_path(path_), ignored);
  } else if (worth > Worth::nothing || std::ranges::count(file.runs(), Status::failed, &Result::status) > 0) {
    io::replace_file(partial_path(path_), file.json());
    has_partial_ = true;
  }
}

void ResultWriter::finish(const report::ResultFile& file, bool ran_to_its_end, std::ostream& err) {
  if (path_.empty()) return;
  save(file, ran_to_its_end);
  if (old_worth_ == Worth::nothing) return;
  err << printable(fmt::format(
             "note: '{}' keeps its earlier result, since this one did not finish{}", path_.string(),
             has_partial_ ? fmt::format("; it is in '{}'", partial_path(path_).string()) : ""))
      << "\n";
}

}  // namespace bench::cli
