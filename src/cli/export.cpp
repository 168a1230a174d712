#include <ostream>

#include "bench/base/flags.h"
#include "bench/base/text.h"
#include "commands.h"
#include "results/formats/formats.h"
#include "workloads/sweep/console.h"
#include "workloads/sweep/outputs.h"

namespace bench::cli {

Exit export_command(const Arguments& arguments, Context& context) {
  Flags flags("bench export", "Prints a saved result in another format.",
              "Examples:\n  bench export sweep.json --format csv > sweep.csv\n  bench export sweep.json "
              "--mat sweep.mat\n");
  const Arguments& files = flags.add_words("FILE", "A file written by --json");
  const Flag& format =
      flags.add("format", "NAME", "text", one_of(report::format_names()), report::format_names());
  const Flag& mat = flags.add("mat", "FILE", "", "Write a MAT file for MATLAB or SciPy");
  const Flag& verbose = flags.add_verbose();
  if (!flags.parse(arguments, context.out)) return Exit::ok;
  if (files.size() != 1) throw Error("export takes one result file; see 'bench export --help'");
  const std::string name = format.choice(choices_of(report::format_names()));
  const report::ResultFile file = report::ResultFile::read(files[0]);

  if (mat.given) {
    if (io::identity(mat.path()) == io::identity(files[0]))
      throw mat.unfit("another file than the one that is read");
    check_output(mat.path(), FileKind::mat);
    save_mat(mat.path(), file.runs(), /*finished=*/true, context.err);
  }
  if (!mat.given || format.given) context.out << report::render(file, name, {context.columns, verbose.on()});
  Console console(context, /*quiet=*/true, nullptr);
  for (const Result& run : file.runs()) console.show_once(run.notes);
  return Exit::ok;
}

}  // namespace bench::cli
