#include <algorithm>
#include <ostream>

#include "bench/base/text.h"
#include "commands.h"
#include "gate.h"
#include "results/html/page.h"
#include "saved_files.h"
#include "workloads/sweep/outputs.h"

namespace bench::cli {

Arguments with_long_output(Arguments arguments) {
  std::ranges::replace(arguments, std::string("-o"), std::string("--output"));
  return arguments;
}

Exit report_command(const Arguments& arguments, Context& context) {
  Flags flags("bench report",
              "Makes one page from saved results. It holds all that it needs, and works offline.",
              "Examples:\n"
              "  bench report a.json b.json -o report.html\n"
              "  bench report results/*.json --price 'rack 1=2.50,rack 2=1.10'\n"
              "  bench report sweep.json profile.json -o report.html --svg charts\n");
  const Arguments& files = flags.add_words("FILES", "Results and health checks; the first is the baseline");
  const Flag& output = flags.add("output", "FILE", "report.html", "The page, also as -o");
  const Flag& svg = flags.add("svg", "DIR", "", "Save each chart into this folder too");
  const Flag& vary =
      flags.add("vary", "LIST", "", "Settings that may differ between matched cases, such as device");
  const Flag& prices = add_prices(flags);
  if (!flags.parse(with_long_output(arguments), context.out)) return Exit::ok;
  constexpr size_t kMostChartedFiles = 24;  // as many lines as the charts by step would draw
  if (files.empty()) throw Error("give the result files, as in 'bench report a.json b.json -o report.html'");

  for (const std::string& file : files) {
    if (io::identity(file) == io::identity(output.path()))
      throw output.unfit("another file than those that are read");
  }
  auto [sides, health] = read_saved(files, prices, files.size() <= kMostChartedFiles);
  // A page shows no paths, but one name in a folder for each machine would tell nothing.
  std::map<io::Path, int> namesakes;
  for (const Side& side : sides) ++namesakes[io::Path(side.name).filename()];
  for (Side& side : sides) {
    if (side.runs.empty()) throw Error("'{}' holds no runs; measure it again, or leave it out", side.name);
    const io::Path path = side.name;
    side.name =
        namesakes[path.filename()] > 1 ? path.parent_path().filename() / path.filename() : path.filename();
  }
  for (HealthFile& file : health) file.name = io::Path(file.name).filename();
  check_output(output.path(), FileKind::page);
  const report::Page page = report::make_page(std::move(sides), varied_fields(vary), health);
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
