#include "sweep.h"

#include <fmt/format.h>

#include <algorithm>
#include <ostream>
#include <set>
#include <sstream>
#include <utility>

#include "bench/core/clock.h"
#include "bench/core/interrupt.h"
#include "bench/core/text.h"
#include "bench/core/version.h"
#include "bench/io/datasets.h"
#include "bench/io/host.h"
#include "bench/report/formats.h"
#include "bench/run/loop.h"
#include "console.h"
#include "result_writer.h"

namespace bench::cli {
namespace {

using RunKey = std::pair<std::string, int64_t>;  // case id and repeat

struct Job {
  const Request* request;
  RunKey key;
};

/// Round by round, every other one backwards, so that drift falls on all cases alike.
std::vector<Job> interleave(const std::vector<Request>& cases, int64_t repeats) {
  if (cases.size() * repeats > kMaxRuns)
    throw Error(fmt::format("that makes more than {} runs; lower --repeat", kMaxRuns));
  std::vector<Job> jobs;
  for (int64_t repeat = 0; repeat < repeats; ++repeat) {
    for (size_t i = 0; i < cases.size(); ++i) {
      const Request& request = cases[repeat % 2 == 0 ? i : cases.size() - 1 - i];
      jobs.push_back({&request, {io::sha256(to_json(request.spec)).substr(0, 16), repeat}});
    }
  }
  return jobs;
}

struct Outputs {
  explicit Outputs(const OutputOptions& options)
      : format(options.format.choice(choices_of(options.formats))),
        json(options.json.path()),
        mat(options.mat.path()) {
    if (json != "-") return;
    if (options.format.given && format != "json")
      throw Error("--json - and --format both want stdout; give --json a file");
    json.clear();
    format = "json";
  }

  std::string format, json, mat;
};

/// Those of the last run may be there, and one of them may be this run's --data.
void check_pictures(const Request& request, FileUses& uses) {
  const io::Path folder = request.places.pictures;
  std::error_code ignored;
  std::filesystem::create_directories(folder, ignored);
  uses.add_output(folder / (request.spec.model + "-target.png"), FileKind::picture);
  const auto is_a_step = [&](const std::string& name) {
    return name.starts_with(request.spec.model + "-step-") && name.ends_with(".png");
  };
  for (const io::Path& path : io::files_in(folder, is_a_step, 0)) {
    check_output(path, FileKind::picture);
    if (!request.places.data.empty() && io::identity(path) == io::identity(request.places.data))
      throw Error("--pictures could replace the --data picture; give another folder");
  }
}

/// All but the result file.
FileUses files_of(const std::vector<Request>& cases, const Outputs& outputs, const OutputOptions& options) {
  const Places& places = cases[0].places;
  FileUses uses;
  uses.add_input(options.config.path());
  // Training weights further, in place, is asked for in so many words.
  if (places.init.empty() || places.save.empty() || io::identity(places.save) != io::identity(places.init))
    uses.add_input(places.init);
  for (const Request& request : cases) {
    uses.add_input(request.places.model);
    uses.add_input(request.places.data);
  }
  if (!places.pictures.empty()) check_pictures(cases[0], uses);
  uses.add_output(places.save, FileKind::weights);
  uses.add_output(places.trace, FileKind::trace);
  uses.add_output(outputs.mat, FileKind::mat);
  return uses;
}

/// What `path` holds of this sweep, without the runs that are to be tried again.
report::ResultFile resumed(const std::string& path, const std::vector<Job>& jobs) {
  report::ResultFile file = report::ResultFile::read(path);
  const auto refuse = [&](const char* problem) {
    return Error(
        fmt::format("cannot resume '{}': {}; repeat the command that made it, or give --json another file",
                    path, problem));
  };
  if (to_json(file.tool()) != to_json(this_tool())) throw refuse("another build of bench wrote it");
  std::set<RunKey> planned;
  for (const Job& job : jobs) planned.insert(job.key);
  for (size_t i = file.runs().size(); i-- > 0;) {
    const Result& run = file.runs()[i];
    if (!planned.contains({run.case_id, run.repeat}))
      throw refuse("it holds runs that these flags do not ask for");
    if (!run.machine.cpu.empty() && run.machine.cpu != io::cpu_name())
      throw refuse("it was measured on another machine");
    if (run.status == Status::interrupted || run.status == Status::failed || run.has_note(kPaused))
      file.remove(i);
  }
  return file;
}

/// Of the files with a part of this sweep, the one that got furthest. A whole one is from a time before that.
report::ResultFile resume(ResultWriter& writer, const std::vector<Job>& jobs) {
  const auto progress = [&](const report::ResultFile& file) { return file.runs().size() % jobs.size(); };
  std::optional<std::pair<io::Path, report::ResultFile>> best;
  std::exception_ptr refusal;
  for (const io::Path& path : writer.earlier_files()) {
    try {
      report::ResultFile file = resumed(path, jobs);
      if (!best || progress(file) >= progress(best->second)) best = {path, std::move(file)};
    } catch (const Error&) {
      if (!refusal) refusal = std::current_exception();
    }
  }
  if (!best && refusal) std::rethrow_exception(refusal);
  if (!best) return {};
  writer.carry_on(best->first);
  return std::move(best->second);
}

/// A worker would find a bad file too, but perhaps only after hours of other cases.
void check_data(const std::vector<Request>& cases) {
  std::map<std::string, const Request*> users;
  for (const Request& request : cases) users.emplace(request.spec.data, &request);
  for (const auto& [name, request] : users) {
    const io::Dataset* dataset = io::find_dataset(name);
    for (size_t file = 0; users.size() > 1 && dataset != nullptr && file < dataset->files.size(); ++file)
      io::obtain_file(*dataset, file, request->places, io::Fetch::if_missing);
  }
}

const Note* first_doubt(const std::vector<Note>& notes) {
  const auto found = std::ranges::find_if(notes, &Note::doubtful);
  return found == notes.end() ? nullptr : &*found;
}

Exit status_of(const report::Runs& runs, bool strict, Context& context) {
  if (interrupts() > 0 || std::ranges::count(runs, Status::interrupted, &Result::status) > 0)
    return Exit::interrupted;
  if (std::ranges::any_of(runs,
                          [](const Result& run) { return !run.finished() || run.has_note(kOutputFailed); }))
    return Exit::failed;
  for (const Result& run : runs) {
    if (const Note* doubt = strict ? first_doubt(run.notes) : nullptr) {
      context.err << fmt::format("bench: failed under --strict, because of the warning '{}'\n",
                                 printable(doubt->code));
      return Exit::failed;
    }
  }
  return Exit::ok;
}

class Sweep {
 public:
  Sweep(const std::vector<Request>& cases, int64_t repeats, const OutputOptions& options, Context& context)
      : jobs_(interleave(cases, repeats)), outputs_(options), options_(options), context_(context) {
    const Places& places = cases[0].places;
    for (const auto& [flag, path] :
         {std::pair("save", places.save), {"trace", places.trace}, {"pictures", places.pictures}}) {
      if (jobs_.size() > 1 && !path.empty())
        throw Error(fmt::format("--{} keeps one run's, and this makes {} runs; drop the lists and --repeat",
                                flag, jobs_.size()));
    }
    std::vector<Spec> specs;
    for (const Request& request : cases) {
      specs.push_back(request.spec);
      if (const Note* doubt = options.strict.on() ? first_doubt(request.notes) : nullptr) {
        throw Error("--strict refuses this run: " + doubt->text, Exit::failed);
      }
    }
    title_fields_ = report::distinguishing_fields({specs});
    uses_ = files_of(cases, outputs_, options);
    writer_.emplace(outputs_.json, uses_);
    if (options.resume.on()) file_ = resume(*writer_, jobs_);
    check_data(cases);
  }

  Exit run(const report::LayerView& view) {
    const report::RunStyle* live = nullptr;  // the style in which runs are printed as they go
    if (outputs_.format == "classic") live = &report::kClassicStyle;
    if (outputs_.format == "text" && jobs_.size() == 1 && !jobs_[0].request->spec.method)
      live = &report::kTextStyle;
    if (!file_.runs().empty()) live = nullptr;
    run_remaining(live);

    if (live == nullptr) context_.out << report::render(file_, outputs_.format, view);
    if (live == &report::kTextStyle) context_.out << report::layer_tables(file_.runs(), view);
    context_.out.flush();  // before a stream that may be the same one
    finish_saving();
    context_.err << kept_note_.str();
    if (!outputs_.mat.empty()) write_mat();
    if (save_error_) throw Error(save_error_->what(), save_error_->status());
    const Exit status = status_of(file_.runs(), options_.strict.on(), context_);
    if (status == Exit::interrupted && jobs_.size() > 1 && has_content(outputs_.json)) {
      context_.err << "note: the same command with --resume finishes this sweep\n";
    }
    return status;
  }

 private:
  void run_remaining(const report::RunStyle* live) {
    std::set<RunKey> done;
    for (const Result& run : file_.runs()) done.emplace(run.case_id, run.repeat);
    if (jobs_.size() > 1 && !std::filesystem::exists(outputs_.json)) save();

    Console console(context_, options_.quiet.on(), live);
    const double began_s = steady_s();
    for (const Job& job : jobs_) {
      if (interrupts() > 0 || save_error_) break;
      if (done.contains(job.key)) continue;
      const std::string title = fmt::format("[{}/{}] {}", file_.runs().size() + 1, jobs_.size(),
                                            report::describe(job.request->spec, title_fields_));
      console.begin(jobs_.size() > 1 ? trim(title) : "", job.request->notes,
                    jobs_.size() - file_.runs().size() - 1);
      if (context_.executor.launched_ranks())
        console.on_epoch = [&](const Result& so_far) { checkpoint(so_far, job); };
      const Result result = run_one(*job.request, console);
      add(result, job);
      // Before anything is printed, which can block.
      if (file_.runs().size() < jobs_.size()) {
        save();
      } else if (!io::is_stream(outputs_.json)) {
        finish_saving();
      }
      console.end(result);
      if (result.status == Status::interrupted) break;
    }
    if (jobs_.size() > 1 && !options_.quiet.on() && !outputs_.json.empty()) {
      context_.err << fmt::format("the sweep took {:.1f} s, of which saving took {:.2f} s\n",
                                  steady_s() - began_s, saving_s_);
    }
  }

  /// Bad input ends a sweep that has not begun. Later it is one failed row.
  Result run_one(const Request& request, Console& console) {
    try {
      return context_.executor.run(request, console);
    } catch (const Error& error) {
      if (file_.runs().empty()) throw;
      return {.status = interrupts() > 0 ? Status::interrupted : Status::failed,
              .spec = request.spec,
              .notes = {{"failed", error.what()}}};
    }
  }

  /// When a rank dies, a launcher kills the others, so what has been measured must be on disk by then.
  void checkpoint(Result so_far, const Job& job) {
    if (steady_s() < next_checkpoint_s_) return;
    const double began_s = steady_s();
    so_far.status = Status::failed;
    so_far.notes.push_back({"failed", "the job ended before this run did"});
    summarise(so_far);
    add(so_far, job);
    save();
    file_.remove(file_.runs().size() - 1);
    next_checkpoint_s_ = steady_s() + 100 * (steady_s() - began_s);  // at most a hundredth of the time
  }

  /// A failure ends the sweep, but only after what was measured has been printed.
  void save() {
    if (outputs_.json.empty()) return;
    const double began_s = steady_s();
    try {
      writer_->save_so_far(file_);
    } catch (const Error& error) {
      save_error_ = error;
    }
    saving_s_ += steady_s() - began_s;
  }

  void finish_saving() {
    try {
      if (!save_error_ && !std::exchange(finished_, true))
        writer_->finish(file_, ran_to_its_end(), kept_note_);
    } catch (const Error& error) {
      save_error_ = error;
    }
  }

  bool ran_to_its_end() const {
    return file_.runs().size() == jobs_.size() && !report::is_cut_short(file_.runs());
  }

  /// What an older MAT file is worth cannot be told, so it is taken for a finished result.
  void write_mat() {
    const bool finished = ran_to_its_end() && std::ranges::any_of(file_.runs(), [](const Result& run) {
                            return report::speed_of(run).has_value();
                          });
    const io::Path path =
        finished || !has_content(outputs_.mat) ? io::Path(outputs_.mat) : partial_path(outputs_.mat);
    if (path != outputs_.mat) {
      check_output(path, FileKind::mat);
      context_.err << printable(
                          fmt::format("note: '{}' is kept, since this run did not finish; it goes to '{}'",
                                      outputs_.mat, path.string()))
                   << "\n";
    }
    report::write_mat(path, file_.runs());
  }

  void add(Result result, const Job& job) {
    std::tie(result.case_id, result.repeat) = job.key;
    result.run_id = new_id();
    result.planned_runs = std::ssize(jobs_);
    file_.add(std::move(result));
  }

  std::vector<Job> jobs_;
  Outputs outputs_;
  const OutputOptions& options_;
  Context& context_;
  report::FieldNames title_fields_;
  FileUses uses_;
  std::optional<ResultWriter> writer_;
  report::ResultFile file_;
  std::optional<Error> save_error_;
  bool finished_ = false;
  std::ostringstream kept_note_;
  double saving_s_ = 0;
  double next_checkpoint_s_ = 0;
};

}  // namespace

Exit run_sweep(const std::vector<Request>& cases, int64_t repeats, const OutputOptions& options,
               Context& context, const report::LayerView& view) {
  return Sweep(cases, repeats, options, context).run(view);
}

}  // namespace bench::cli
