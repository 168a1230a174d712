#include <map>

#include "bench/base/files.h"
#include "bench/plan/expand.h"
#include "results/json.h"

namespace bench {

void check_case_count(size_t count) {
  if (count > kMaxRuns) throw Error("the lists make more than {} cases; shorten them", kMaxRuns);
}

std::vector<Request> distinct(const std::vector<Request>& cases) {
  std::vector<Request> kept;
  std::map<std::string, size_t> positions;
  for (const Request& request : cases) {
    const auto [entry, added] = positions.emplace(to_json(request.spec), kept.size());
    if (added) {
      kept.push_back(request);
      continue;
    }
    Request& first = kept[entry->second];
    if (io::identity(first.paths.model + "/.") != io::identity(request.paths.model + "/.") ||
        io::identity(first.paths.data + "/.") != io::identity(request.paths.data + "/.")) {
      throw Error("two of the files have the same name, so results could not tell them apart; rename one");
    }
    if (request.notes.size() > first.notes.size()) first.notes = request.notes;
  }
  return kept;
}

std::string own_name(const std::string& given) {
  if (!io::is_there(given)) throw Error("'{}' does not exist; check the path", given);
  const io::Path path = std::filesystem::absolute(given).lexically_normal();
  const std::string name = (path.has_filename() ? path : path.parent_path()).filename();
  return name.find('.') == std::string::npos ? "./" + name : name;
}

}  // namespace bench
