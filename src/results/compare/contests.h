// Which files hold the same work.
#pragma once

#include "machines.h"

namespace bench {

/// Work that several files may have: the cases of a suite's score, or whatever cases they have in common.
struct Contest {
  /// One file's cases of it.
  struct Part {
    size_t machine;
    const Side* side;
    std::vector<Case> cases;
    std::string obstacle;            // why it has no figure
    std::set<std::string> warnings;  // beside those of its cases
  };

  std::string work;
  std::string unit;
  std::vector<Part> parts;    // by machine, the oldest first
  size_t cases_left_out = 0;  // of the file with the most, because another lacks them
};

std::vector<Contest> contests_of(const std::vector<Entrant>& machines, const FieldNames& vary);

}  // namespace bench
