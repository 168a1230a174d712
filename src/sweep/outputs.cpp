#include "bench/sweep/outputs.h"

#include <fmt/format.h>

#include <array>
#include <fstream>

#include "bench/core/error.h"
#include "bench/core/text.h"
#include "bench/report/result_file.h"

namespace bench {
namespace {

std::string start_of(const io::Path& path) {
  std::string start(size_t{1} << 16U, '\0');
  std::ifstream file(path, std::ios::binary);
  start.resize(file.read(start.data(), std::ssize(start)).gcount());
  return start;
}

/// As bench writes it, even if cut short; or as another program has saved it since.
bool is_result(const io::Path& path, const std::string& start) {
  if (start.starts_with(R"({"schema":1,"tool":{)")) return true;
  if (start.find('{') > 64) return false;
  try {
    report::ResultFile::read(path);
    return true;
  } catch (const Error&) {
    return false;
  }
}

bool is_of_kind(const io::Path& path, FileKind kind) {
  const std::string start = start_of(path);
  const std::string text = lower(trim(start));
  const auto has = [&](const char* part) { return text.find(part) != std::string::npos; };
  switch (kind) {
    case FileKind::result:
      return is_result(path, start);
    case FileKind::devices:
      return text.starts_with('{') && has("\"all_reduce\"") && has("\"devices\"");
    case FileKind::health:
      return report::is_health_report(start);
    case FileKind::weights:
      return start.size() > 8 && start[7] == 0 && start[8] == '{';
    case FileKind::trace:
      return text.starts_with('{') && has("\"traceevents\"");
    case FileKind::mat:
      return start.starts_with("MATLAB ");
    case FileKind::page:
      return text.starts_with("<!doctype html") || text.starts_with("<html");
    case FileKind::chart:
      return text.starts_with("<svg");
    case FileKind::picture:
      return start.starts_with("\x89PNG");
  }
  return false;
}

/// Those of the last run may be there, and one of them may be this run's --data.
void check_pictures(const Request& request, FileUses& uses) {
  const io::Path folder = request.paths.pictures;
  io::make_folders(folder);
  uses.add_output(folder / (request.spec.model + "-target.png"), FileKind::picture);
  const auto is_a_step = [&](const std::string& name) {
    return name.starts_with(request.spec.model + "-step-") && name.ends_with(".png");
  };
  for (const io::Path& path : io::files_in(folder, is_a_step, 0)) {
    check_output(path, FileKind::picture);
    if (!request.paths.data.empty() && io::identity(path) == io::identity(request.paths.data))
      throw Error("--pictures could replace the --data picture; give another folder");
  }
}

}  // namespace

bool has_content(const io::Path& path) {
  std::error_code absent;
  return !io::is_stream(path) && std::filesystem::file_size(path, absent) > 0 && !absent;
}

void check_output(const io::Path& path, FileKind kind) {
  io::check_writable(path);
  if (!has_content(path) || is_of_kind(path, kind)) return;
  constexpr std::array kNames = {"a result file", "a list of devices", "safetensors weights", "a trace",
                                 "a MAT file",    "an HTML page",      "an SVG chart",        "a PNG",
                                 "a health check"};
  throw Error("'{}' is there already and is not {}, so it is not replaced; choose another name, or delete it",
              path.string(), kNames.at(static_cast<size_t>(kind)));
}

void FileUses::add_input(const io::Path& path) {
  if (!path.empty()) used_.insert(io::identity(path));
}

void FileUses::add_output(const io::Path& path, FileKind kind) {
  if (path.empty()) return;
  if (!used_.insert(io::identity(path)).second && path != "/dev/null")
    throw Error("'{}' is given for two purposes; use another name for one", path.string());
  check_output(path, kind);
  locks_.emplace_back(path);
}

io::Path partial_path(const io::Path& path, int number) {
  return io::Path(path).replace_extension(".partial" + (number > 1 ? fmt::format("-{}", number) : "") +
                                          path.extension().string());
}

FileUses files_of(const std::vector<Request>& cases, const io::Path& config) {
  const Paths& paths = cases[0].paths;
  FileUses uses;
  uses.add_input(config);
  // Training weights further, in place, is asked for in so many words.
  if (paths.init.empty() || paths.save.empty() || io::identity(paths.save) != io::identity(paths.init))
    uses.add_input(paths.init);
  for (const Request& request : cases) {
    uses.add_input(request.paths.model);
    uses.add_input(request.paths.data);
  }
  if (!paths.pictures.empty()) check_pictures(cases[0], uses);
  uses.add_output(paths.save, FileKind::weights);
  uses.add_output(paths.trace, FileKind::trace);
  return uses;
}

}  // namespace bench
