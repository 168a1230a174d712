#pragma once

#include <variant>

#include "bench/sweep/sweep.h"
#include "console.h"
#include "result_writer.h"
#include "results/compare/fields.h"

namespace bench {

/// The steps of run_sweep(), for a command that has more to put into the file.
class Sweep {
 public:
  /// Checks the outputs and the data. `usual_json` is for when --json is not given. There may be no cases.
  Sweep(const std::vector<Request>& cases, int64_t repeats, const OutputOptions& options, Context& context,
        const std::string& usual_json = "");

  Exit run(const report::LayerView& view);

  /// Runs what the file lacks. `lists_runs` gives each a line on stderr.
  void measure(bool lists_runs);
  /// Puts them into the file, and saves that.
  void keep_checks(const HealthReport& report);
  /// Prints what is not yet printed, and saves for the last time. Throws Error if that, or an earlier save,
  /// failed.
  Exit conclude(const report::LayerView& view);

  const report::ResultFile& file() const { return file_; }
  const std::string& json() const { return json_; }
  FileUses& uses() { return uses_; }

 private:
  Result run_one(const PlannedRun& job, Console& console);
  std::variant<Request, Result> with_its_batch(const PlannedRun& job, Console& console);
  void save_progress(Result so_far, const PlannedRun& job);
  void save();
  void finish_saving();
  bool ran_to_its_end() const;
  void write_mat();
  Result add(Result result, const PlannedRun& job);

  std::vector<PlannedRun> jobs_;
  const OutputOptions& options_;
  Context& context_;
  std::string format_, json_, mat_;
  std::optional<Price> price_;
  const report::RunStyle* live_ = nullptr;  // the style in which runs are printed as they go
  FieldNames title_fields_;
  FileUses uses_;
  std::optional<ResultWriter> writer_;
  report::ResultFile file_;
  std::optional<Error> save_error_;
  std::optional<std::string> kept_note_;  // what the writer had to say, once it has finished
  double saving_s_ = 0;
  double next_save_s_ = 0;
};

}  // namespace bench
