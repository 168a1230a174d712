// Keeps what a command writes from costing the user a file.
#pragma once

#include <iosfwd>
#include <list>
#include <set>

#include "bench/base/files.h"
#include "bench/results/request.h"

namespace bench {

enum class FileKind { result, devices, weights, trace, mat, page, chart, picture, health };

/// Throws Error unless `path` can be written, and holds nothing or a file of this kind that bench wrote.
void check_output(const io::Path& path, FileKind kind);

/// The files of one command. Its outputs stay locked for as long as this lasts.
class FileUses {
 public:
  /// Both pass over an empty path. The inputs come first.
  void add_input(const io::Path& path);
  /// Throws Error as check_output() does, or if the file has another use, here or in another bench.
  void add_output(const io::Path& path, FileKind kind);

 private:
  std::set<io::Path> used_;
  std::list<io::WriteLock> locks_;
};

/// The inputs and outputs that the cases name, and the config file. Throws Error as FileUses does.
FileUses files_of(const std::vector<Request>& cases, const io::Path& config);

/// Where an output goes that must not replace `path`: "r.partial.json" for "r.json", then "r.partial-2.json".
io::Path partial_path(const io::Path& path, int number = 1);

/// The first of those that holds nothing.
io::Path unused_partial_path(const io::Path& path);
/// The first of them, after check_output() and a note with the `reason`.
io::Path path_beside(const io::Path& path, FileKind kind, const char* reason, std::ostream& err);

/// For a list of devices, a health check or a MAT file. A CPU's result never replaces a GPU's.
bool would_replace_a_gpus(const io::Path& path, bool from_a_gpu);
inline constexpr const char* kHoldsAGpus = "it holds a GPU's result";

/// Beside the file that is there, if that is worth more.
void save_mat(const io::Path& path, const std::vector<Result>& runs, bool finished, std::ostream& err);

bool has_content(const io::Path& path);

}  // namespace bench
