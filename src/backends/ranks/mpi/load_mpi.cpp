// MPI's libraries take 0.4 s to load and install signal handlers, so they are behind a module that only ranks
// open.
#include <dlfcn.h>
#include <fmt/format.h>
#include <mpi.h>

#include <filesystem>

#include "backends/ranks/ranks.h"
#include "base/environment.h"
#include "bench/base/text.h"
#include "bench/device/group.h"

namespace bench {
namespace {

constexpr const char* kOpenMpiLibrary = "libmpi.so.40";  // versions 3 to 5

void* open_module(const char* name, int flags) {
  void* module = dlopen(name, RTLD_NOW | flags);
  if (module == nullptr) throw Error("cannot load MPI: {}; build or install bench again", dlerror());
  return module;
}

/// NVIDIA's LibTorch is linked with Open MPI, whose functions would then be called in place of MPICH's. Deep
/// binding prevents that, but it also goes round a preloaded malloc, so it is used only then.
void* open_mpich() {
  const bool another_mpi = dlsym(RTLD_DEFAULT, "MPI_Init") != nullptr;
  return open_module("libbench_mpi_module.so", another_mpi ? RTLD_DEEPBIND : RTLD_GLOBAL);
}

/// The library must be the launcher's own, so the one beside Open MPI's programs goes before the system's.
void* open_open_mpi() {
#if defined(OPEN_MPI)
  return open_module("libbench_mpi_module.so", RTLD_GLOBAL);
#elif defined(BENCH_OPEN_MPI_MODULE)
  std::vector<std::string> candidates;
  if (dlopen(kOpenMpiLibrary, RTLD_NOW | RTLD_NOLOAD) == nullptr) {
    for (const char* name : {"OMPI_LIBDIR_LOC", "LD_LIBRARY_PATH"}) {
      for (const std::string& folder : split(variable(name), ':')) {
        if (!folder.empty()) candidates.push_back(folder + "/" + kOpenMpiLibrary);
      }
    }
    std::error_code ignored;
    for (const std::string& folder : split(variable("PATH"), ':')) {
      const auto program = std::filesystem::canonical(folder + "/ompi_info", ignored);
      if (!program.empty()) candidates.push_back(program.parent_path() / "../lib" / kOpenMpiLibrary);
    }
  }
  candidates.emplace_back(kOpenMpiLibrary);
  for (const std::string& library : candidates) {
    if (dlopen(library.c_str(), RTLD_NOW | RTLD_GLOBAL) != nullptr)
      return open_module("libbench_open_mpi_module.so", RTLD_GLOBAL);
  }
  throw Error("cannot load Open MPI 3 to 5: {}; add its lib folder to LD_LIBRARY_PATH, or use --ranks",
              dlerror());
#else
  throw Error(
      "this bench was built without the headers of Open MPI's {}; build it with scripts/run, or use --ranks",
      kOpenMpiLibrary);
#endif
}

}  // namespace

std::optional<std::string> mpi_version() {
#ifdef MPICH_VERSION
  return "MPICH " MPICH_VERSION;
#else
  return fmt::format("standard {}.{}", MPI_VERSION, MPI_SUBVERSION);
#endif
}

std::string mpi_problem() { return ""; }

std::unique_ptr<Group> join_mpi_job(int64_t ranks, Mpi mpi) {
  // Signals are bench's to handle, and a crash is reported in one line.
  setenv("UCX_ERROR_SIGNALS", "", /*overwrite=*/0);
  setenv("UCX_DEBUG_SIGNO", "0", /*overwrite=*/0);
  setenv("OMPI_MCA_opal_signal", "", /*overwrite=*/0);
  void* module = mpi == Mpi::mpich ? open_mpich() : open_open_mpi();
  std::unique_ptr<Group> group(reinterpret_cast<Group* (*)()>(dlsym(module, "bench_new_mpi_group"))());
  if (group->shard().ranks == ranks) return group;
  throw Error(
      "{} ranks were started, but MPI sees a job of {}, as it does with Open MPI or Ubuntu 24.04's MPICH in "
      "place of an MPICH that speaks PMI; build bench with scripts/run, which brings one",
      ranks, group->shard().ranks);
}

}  // namespace bench
