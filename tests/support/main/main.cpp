// Every test program starts as on a new machine: an empty home and cache, no network, and none of the
// variables of a launcher or of a thread count. So no test depends on what an earlier run, or the user's
// shell, left.
#include <unistd.h>

#include "support/scratch.h"

int main(int argc, char** argv) {
  testing::InitGoogleMock(&argc, argv);
  std::vector<std::string> inherited;
  for (char** entry = environ; *entry != nullptr; ++entry) {
    const std::string variable = *entry;
    for (const char* prefix : {"XDG_", "OMP_", "MKL_NUM_", "SLURM_", "PMI", "OMPI_COMM_", "TORCHELASTIC_"}) {
      if (variable.starts_with(prefix)) inherited.push_back(variable.substr(0, variable.find('=')));
    }
  }
  for (const std::string& name : inherited) unsetenv(name.c_str());

  const bench::Scratch home;
  setenv("HOME", home.path().c_str(), /*overwrite=*/1);
  setenv("BENCH_CACHE", home.path("cache").c_str(), /*overwrite=*/1);
  setenv("BENCH_OFFLINE", "1", /*overwrite=*/1);
  setenv("KINETO_LOG_LEVEL", "6", /*overwrite=*/1);
  return RUN_ALL_TESTS();
}
