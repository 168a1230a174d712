// Keeps what a command writes from costing the user a file.
#pragma once

#include <list>
#include <set>

#include "bench/core/request.h"
#include "bench/io/files.h"

namespace bench {

enum class FileKind { result, devices, weights, trace, mat, page, chart, picture, health };

/// Throws Error unless `path` can be written, and holds nothing or a file of this kind.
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

bool has_content(const io::Path& path);

}  // namespace bench
