#include "answers.h"

namespace bench::report {

std::string Answer::text(size_t columns) const {
  std::vector<std::string> blocks = {printable(headline) + "\n", problems,
                                     table ? table->text(columns, 2) : "",
                                     paragraph(lines, /*markdown=*/false)};
  std::erase(blocks, "");
  return wrapped(join(blocks, "\n"), columns);
}

}  // namespace bench::report
