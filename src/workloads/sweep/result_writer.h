#pragma once

#include "executor.h"
#include "outputs.h"
#include "results/formats/result_file.h"

namespace bench {

using RunKey = std::pair<std::string, int64_t>;  // case id and repeat

struct PlannedRun {
  const Request* request;
  RunKey key;
};

/// Saves runs as they come. A finished result gives way only to another, so until the new runs are as good as
/// those in the file they go to partial_path(). So do a CPU's, if it holds a GPU's. A stream gets them once,
/// at the end.
class ResultWriter {
 public:
  /// With an empty path it does nothing. Throws Error for a file that it may not write.
  ResultWriter(io::Path path, FileUses& uses);

  /// Of the files with a part of this sweep, the one that got furthest. A whole one is from a time before
  /// that. The runs to come include all that count of that file's, so they may replace it. Throws Error.
  report::ResultFile resume(const std::vector<PlannedRun>& jobs, Executor& executor);

  /// These two throw Error.
  void save_so_far(const report::ResultFile& file);
  /// Gives a line for stderr if the old file was kept, and else nothing.
  [[nodiscard]] std::string finish(const report::ResultFile& file, bool ran_to_its_end);

 private:
  enum class Worth { nothing, some_steps, some_finished, all_finished };

  static Worth worth_of(const report::ResultFile& file);
  /// One that holds nothing of another kind, and no finished run.
  io::Path free_partial() const;
  void save(const report::ResultFile& file, bool ran_to_its_end);

  io::Path path_;
  Worth old_worth_ = Worth::nothing;
  bool old_is_a_gpus_ = false;
  io::Path partial_;  // once it holds these runs
};

}  // namespace bench
