#include <algorithm>
#include <ostream>

#include "bench/core/text.h"
#include "bench/report/page.h"
#include "bench/report/result_file.h"
#include "bench/sweep/outputs.h"
#include "commands.h"
#include "gate.h"

namespace bench::cli {

Exit report_command(const Arguments& arguments, Context& context) {
  Flags flags("bench report",
              "Makes one page from saved results. It holds all that it needs, and works offline.",
              "Examples:\n"
              "  bench report a.json b.json -o report.html\n"
              "  bench report sweep.json profile.json -o report.html --svg charts\n");
  const Arguments& files = flags.add_words("FILES", "Files written by --json; the first is the baseline");
  const Flag& output = flags.add("output", "FILE", "report.html", "The page, also as -o");
  const Flag& svg = flags.add("svg", "DIR", "", "Save each chart into this folder too");
  const Flag& vary =
      flags.add("vary", "LIST", "", "Settings that may differ between matched cases, such as device");
  Arguments spelled_out = arguments;
  std::ranges::replace(spelled_out, std::string("-o"), std::string("--output"));
  if (!flags.parse(spelled_out, context.out)) return Exit::ok;
  if (files.empty()) throw Error("give the result files, as in 'bench report a.json b.json -o report.html'");

  std::vector<Side> sides;
  for (const std::string& file : files) {
    if (io::identity(file) == io::identity(output.path()))
      throw output.unfit("another file than those that are read");
    sides.push_back({io::Path(file).filename(), report::ResultFile::read(file).runs()});
    if (sides.back().runs.empty())
      throw Error("'" + file + "' holds no runs; measure it again, or leave it out");
  }
  check_output(output.path(), FileKind::page);
  const report::Page page = report::make_page(std::move(sides), varied_fields(vary));
  io::replace_file(output.path(), page.html);
  context.err << "wrote " << printable(output.path()) << "\n";
  if (!svg.given) return Exit::ok;
  io::make_folders(svg.path());
  for (const auto& [name, chart] : page.charts) check_output(io::Path(svg.path()) / name, FileKind::chart);
  for (const auto& [name, chart] : page.charts) io::replace_file(io::Path(svg.path()) / name, chart);
  context.err << "wrote " << counted(std::ssize(page.charts), "chart") << " into " << printable(svg.path())
              << "\n";
  return Exit::ok;
}

}  // namespace bench::cli
