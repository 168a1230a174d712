#pragma once

#include <string>
#include <vector>

#include "bench/base/files.h"
#include "bench/results/request.h"
#include "results/health.h"

namespace bench::report {

inline constexpr int64_t kSchema = 1;

/// A result file's content. Each run is turned into JSON once, so saving after every run stays cheap.
class ResultFile {
 public:
  /// Empty, and made by this build.
  ResultFile();

  /// Throws Error for a file that is truncated, foreign or from a newer schema. Keys that this build does not
  /// know are kept for json().
  static ResultFile read(const io::Path& path);
  /// The same for content that came from `path`.
  static ResultFile from_text(const std::string& text, const io::Path& path);

  const Tool& tool() const { return tool_; }
  const std::vector<Result>& runs() const { return runs_; }
  /// The checks of `bench accept`.
  const std::optional<HealthReport>& health() const { return health_; }
  /// Once, or again as they grow.
  void set_health(const HealthReport& health);

  /// Its notes lose their details, and the folders of the paths that they quote.
  void add(Result result, const Paths& paths = {});
  void remove(size_t index);
  std::string json() const;

 private:
  Tool tool_;
  std::string head_;  // the top-level members other than "runs"
  std::optional<HealthReport> health_;
  std::string health_text_;  // as a member; empty where `head_` has it
  std::vector<Result> runs_;
  std::vector<std::string> run_texts_;
};

/// A file whose runs are without their series by step and by epoch, which are nearly all of its bytes. Throws
/// Error as ResultFile does.
ResultFile summaries_from_text(const std::string& text, const io::Path& path);

}  // namespace bench::report
