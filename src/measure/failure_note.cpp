#include "failure_note.h"

#include <fmt/format.h>

#include <csignal>

#include "base/host/resources.h"
#include "bench/device/group.h"
#include "ops/device/failure.h"

namespace bench {
namespace {

/// MPI opens shared memory for each rank, and aborts without a reason if it cannot.
constexpr int64_t kFilesPerRank = 16;

Note out_of_memory_note(const Spec& spec, const std::string& how) {
  return {kOutOfMemory, fmt::format("{} at batch size {} on {} {}; try a smaller --batch_size", spec.model,
                                    spec.batch_size, spec.device, how)};
}

}  // namespace

Note failure_note(const std::exception& error, const Spec& spec) {
  const std::string text = failure_text(error);
  const auto says = [&](const char* words) { return text.find(words) != std::string::npos; };
  if (dynamic_cast<const RankLost*>(&error) != nullptr) return {"rank_lost", text};
  if (dynamic_cast<const io::OutOfResources*>(&error) != nullptr) return {"failed", text};
  if (says("Too many open files"))
    return {"failed",
            "ran out of file descriptors; " + io::open_files_remedy().value_or("close other programs")};
  if (says("Resource temporarily unavailable")) {
    return {"failed", "ran out of threads; " + io::address_space_remedy().value_or("raise 'ulimit -u'") +
                          ", or lower --threads and --num_workers"};
  }
  const auto address_space = io::address_space_remedy();
  // oneDNN's words when it cannot map memory for the code that it generates.
  if (address_space && !says("CUDA out of memory") &&
      (is_out_of_memory(error) || says("could not create a primitive")))
    return {kOutOfMemory, fmt::format("{} ran out of address space; {}", spec.model, *address_space)};
  return is_out_of_memory(error) ? out_of_memory_note(spec, "ran out of memory") : Note{"failed", text};
}

Note failure_note(const Ending& ending, int64_t rank, const Spec& spec) {
  const std::string who = spec.ranks > 1 ? fmt::format("rank {}", rank) : "the run's process";
  if (ending.signal == SIGKILL) {
    const Note note = out_of_memory_note(spec, "was killed, most likely for running out of memory");
    return {note.code, spec.ranks > 1 ? who + " of " + note.text : note.text};
  }
  auto remedy = io::open_files_remedy(kFilesPerRank * (spec.ranks + 1));
  if (!remedy) remedy = io::address_space_remedy();
  return {"failed", who + " " + to_string(ending) + (remedy ? ", perhaps at a limit; " + *remedy : "")};
}

void attempt(Result& result, const char* code, const char* what, const std::function<void()>& extra) {
  try {
    extra();
  } catch (const std::exception& error) {
    add_note(result.notes, code, "the figures stand, without {}: {}", what,
             failure_note(error, result.spec).text);
  }
}

}  // namespace bench
