#include "bench/io/datasets.h"
#include "start.h"

namespace bench {
namespace {

/// Those of the last run may be there, and one of them may be this run's --data.
void check_pictures(const Request& request, FileUses& uses) {
  const io::Path folder = request.paths.pictures;
  std::error_code ignored;
  std::filesystem::create_directories(folder, ignored);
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

void check_data(const std::vector<Request>& cases) {
  std::map<std::string, const Request*> users;
  for (const Request& request : cases) users.emplace(request.spec.data, &request);
  for (const auto& [name, request] : users) {
    const io::Dataset* dataset = io::find_dataset(name);
    for (size_t file = 0; users.size() > 1 && dataset != nullptr && file < dataset->files.size(); ++file)
      io::obtain_file(*dataset, file, request->paths, io::Fetch::if_missing);
  }
}

}  // namespace bench
