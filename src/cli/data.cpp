#include <fmt/format.h>

#include <ostream>

#include "bench/base/text.h"
#include "commands.h"
#include "data/readers/obtain.h"
#include "workloads/network/plan.h"

namespace bench::cli {

Exit data_command(const Arguments& arguments, Context& context) {
  Flags flags("bench data", "Gets or checks data sets ahead of time. fetch also replaces damaged files.",
              "Examples:\n  bench data fetch fashion\n  bench data check mnist --data-dir ~/datasets\n");
  const Arguments& words = flags.add_words("WORDS", "fetch or check, then the data sets [mnist fashion ptb]");
  const Flag& data =
      flags.add("data", "LIST", "", "The data sets, as for training", names_of(dataset_choices()));
  const DataOptions options{flags};
  if (!flags.parse(arguments, context.out)) return Exit::ok;
  if (words.empty() || (lower(words[0]) != "fetch" && lower(words[0]) != "check")) {
    throw Error("say 'bench data fetch' or 'bench data check'");
  }
  const io::Fetch fetch = lower(words[0]) == "fetch" ? io::Fetch::if_missing_or_bad : io::Fetch::never;

  Arguments names(words.begin() + 1, words.end());
  if (data.given) names.push_back(data.text);
  if (names.empty() && options.data_dir.given && fetch == io::Fetch::never) {
    throw Error("name the data set that is in that folder, as in 'bench data check mnist --data-dir ...'");
  }
  if (names.empty()) {
    for (const io::Dataset& set : io::datasets()) {
      if (!set.on_request) names.push_back(set.name);
    }
  }
  const Paths paths = options.paths();
  Exit status = Exit::ok;
  for (const std::string& name : Flag{"data", join(names, ",")}.choices(dataset_choices())) {
    try {
      for (size_t index = 0; index < io::find_dataset(name)->files.size(); ++index) {
        const io::DataFile file = io::obtain_file(*io::find_dataset(name), index, paths, fetch);
        // Never wrapped, since scripts read the path.
        context.out << fmt::format("{:<8} ok  {}\n", name, printable(file.path.string())) << std::flush;
      }
    } catch (const Error& error) {  // the other sets may still be fine
      if (error.status() != Exit::bad_input) throw;
      context.err << "bench: " << printable(error.what()) << "\n";
      status = error.status();
    }
  }
  return status;
}

}  // namespace bench::cli
