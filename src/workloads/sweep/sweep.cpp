#include "sweep.h"

#include <fmt/format.h>

#include <algorithm>
#include <ostream>
#include <set>
#include <utility>

#include "base/interrupt.h"
#include "bench/base/clock.h"
#include "bench/base/ranges.h"
#include "console.h"
#include "data/readers/obtain.h"
#include "executor.h"
#include "largest_batch.h"
#include "measure/summary.h"
#include "result_writer.h"
#include "results/formats/formats.h"

namespace bench {
namespace {

/// Keys that a stored sweep may lack are left out at their defaults, so that it can be resumed.
std::string case_id_of(const Spec& spec) {
  std::string text = to_json(spec);
  for (const char* usual : {R"("accumulate":1,)", R"("checkpointing":"off",)", R"("lora":0,)",
                            R"("weights":"fp32",)", R"("shard":"none",)", R"("exchange":"fp32",)"})
    text = replace_all(text, usual, "");
  return io::sha256(text).substr(0, 16);
}

/// Round by round, every other one backwards, so that drift falls on all cases alike.
std::vector<PlannedRun> interleave(const std::vector<Request>& cases, int64_t repeats) {
  if (cases.size() * repeats > kMaxRuns)
    throw Error("that makes more than {} runs; lower --repeat", kMaxRuns);
  std::vector<PlannedRun> jobs;
  for (int64_t repeat = 0; repeat < repeats; ++repeat) {
    for (size_t i = 0; i < cases.size(); ++i) {
      const Request& request = cases[repeat % 2 == 0 ? i : cases.size() - 1 - i];
      jobs.push_back({&request, {case_id_of(request.spec), repeat}});
    }
  }
  return jobs;
}

/// A worker would find a bad file too, but perhaps only after hours of other cases.
void check_data(const std::vector<Request>& cases) {
  std::map<std::string, const Request*> users;
  for (const Request& request : cases) users.emplace(request.spec.data, &request);
  for (const auto& [name, request] : users) {
    const io::Dataset* dataset = io::find_dataset(name);
    for (size_t file = 0; users.size() > 1 && dataset != nullptr && file < dataset->files.size(); ++file)
      io::obtain_file(*dataset, file, request->paths, io::Fetch::if_missing);
  }
}

const Note* first_warning(const std::vector<Note>& notes) {
  const auto found = std::ranges::find_if(notes, &Note::doubtful);
  return found == notes.end() ? nullptr : &*found;
}

/// A price or a score would be taken for the GPU's.
void refuse_a_fallback(const Request& request, bool priced) {
  const auto fallback = std::ranges::find(request.notes, kCpuFallback, &Note::code);
  if (fallback == request.notes.end() || !request.device_given || !(priced || request.spec.suite)) return;
  throw Error("{}, and {} would pass for a GPU's; give --device cpu to measure the CPU",
              fallback->text.substr(0, fallback->text.find(". These")),
              priced ? "a CPU's result with --price" : "a CPU's score");
}

Exit status_of(const Runs& runs, bool strict, Context& context) {
  if (interrupts() > 0 || std::ranges::count(runs, Status::interrupted, &Result::status) > 0)
    return Exit::interrupted;
  if (std::ranges::any_of(runs,
                          [](const Result& run) { return !run.finished() || run.has_note(kOutputFailed); }))
    return Exit::failed;
  for (const Result& run : runs) {
    if (const Note* warning = strict ? first_warning(run.notes) : nullptr) {
      context.err << fmt::format("bench: failed under --strict, because of the warning '{}'\n",
                                 printable(warning->code));
      return Exit::failed;
    }
  }
  return Exit::ok;
}

}  // namespace

Sweep::Sweep(const std::vector<Request>& cases, int64_t repeats, const OutputOptions& options,
             Context& context, const std::string& usual_json)
    : jobs_(interleave(cases, repeats)),
      options_(options),
      context_(context),
      format_(options.format.choice(choices_of(options.formats))),
      json_(options.json.given ? options.json.path() : usual_json),
      mat_(options.mat.path()),
      price_(options.price.given ? std::optional(options.price.price()) : std::nullopt) {
  if (json_ == "-") {
    if (options.format.given && format_ != "json")
      throw Error("--json - and --format both want stdout; give --json a file");
    json_.clear();
    format_ = "json";
  }
  const Paths paths = cases.empty() ? Paths() : cases[0].paths;
  for (const auto& [flag, path] :
       {std::pair("save", paths.save), {"trace", paths.trace}, {"pictures", paths.pictures}}) {
    if (jobs_.size() > 1 && !path.empty())
      throw Error("--{} keeps one run's, and this makes {} runs; drop the lists and --repeat", flag,
                  jobs_.size());
  }
  for (const Request& request : cases) {
    refuse_a_fallback(request, price_.has_value());
    if (const Note* warning = options.strict.on() ? first_warning(request.notes) : nullptr) {
      throw Error("--strict refuses this run: " + warning->text, Exit::failed);
    }
  }
  title_fields_ = distinguishing_fields({mapped(cases, &Request::spec)});
  if (!cases.empty()) uses_ = files_of(cases, options.config.path());
  uses_.add_output(mat_, FileKind::mat);
  writer_.emplace(json_, uses_);
  if (options.resume.on()) file_ = writer_->resume(jobs_, context.executor);
  check_data(cases);
}

Exit Sweep::run(const report::LayerView& view) {
  if (format_ == "classic") live_ = &report::kClassicStyle;
  if (format_ == "text" && jobs_.size() == 1 && traits_of(jobs_[0].request->spec).epochs)
    live_ = &report::kTextStyle;
  if (!file_.runs().empty()) live_ = nullptr;
  measure(/*lists_runs=*/true);
  const Exit status = conclude(view);
  if (status == Exit::interrupted && jobs_.size() > 1 && has_content(json_))
    context_.err << "note: the same command with --resume finishes this sweep\n";
  return status;
}

void Sweep::keep_checks(const HealthReport& report) {
  file_.set_health(report);
  save();
}

Exit Sweep::conclude(const report::LayerView& view) {
  const report::Display display{context_.columns, options_.verbose.on()};
  if (live_ == nullptr) context_.out << report::render(file_, format_, display, view);
  if (live_ == &report::kTextStyle) context_.out << report::layer_tables(file_.runs(), view, display);
  context_.out.flush();  // before a stream that may be the same one
  finish_saving();
  context_.err << kept_note_.value_or("");
  if (!mat_.empty()) write_mat();
  if (save_error_) throw Error(save_error_->what(), save_error_->status());
  return status_of(file_.runs(), options_.strict.on(), context_);
}

void Sweep::measure(bool lists_runs) {
  std::set<RunKey> done;
  for (const Result& run : file_.runs()) done.emplace(run.case_id, run.repeat);
  if (jobs_.size() > 1 && !std::filesystem::exists(json_)) save();

  Console console(context_, options_.quiet.on() || !lists_runs, live_, options_.verbose.on());
  if (!lists_runs && !options_.verbose.on()) console.least_shown = report::Severity::warning;
  const double began_s = steady_s();
  for (const PlannedRun& job : jobs_) {
    if (interrupts() > 0 || save_error_) break;
    if (done.contains(job.key)) continue;
    const std::string title =
        replace_all(describe(job.request->spec, title_fields_), "batch_size=0", "batch_size=max");
    console.begin(title, job.request->notes, file_.runs().size() + 1, jobs_.size());
    if (context_.executor.launched_ranks())
      console.on_epoch = [&](const Result& so_far) { save_progress(so_far, job); };
    const Result result = add(run_one(job, console), job);
    // Before anything is printed, which can block.
    if (file_.runs().size() < jobs_.size() || file_.health()) {
      save();
    } else if (!io::is_stream(json_)) {
      finish_saving();
    }
    console.end(result);
    if (result.status == Status::interrupted) break;
  }
  if (jobs_.size() > 1 && lists_runs && !options_.quiet.on() && !json_.empty()) {
    context_.err << fmt::format("the sweep took {:.1f} s, of which saving took {:.2f} s\n",
                                steady_s() - began_s, saving_s_);
  }
}

/// Bad input ends a sweep that has not begun. Later it is one failed row.
Result Sweep::run_one(const PlannedRun& job, Console& console) {
  Result unrun{.status = Status::failed, .spec = job.request->spec, .notes = job.request->notes};
  unrun.spec.batch_size = std::max<int64_t>(1, unrun.spec.batch_size);
  if (unrun.has_note(kOutOfMemory)) return unrun;  // as planning foresaw
  try {
    const std::variant<Request, Result> sized = with_its_batch(job, console);
    const Request* request = std::get_if<Request>(&sized);
    return request != nullptr ? context_.executor.run(*request, console) : std::get<Result>(sized);
  } catch (const Error& error) {
    if (file_.runs().empty() && !file_.health()) throw;
    return {.status = interrupts() > 0 ? Status::interrupted : Status::failed,
            .spec = unrun.spec,
            .notes = {{"failed", error.what()}}};
  }
}

/// All runs of a case get the largest batch that its first found.
std::variant<Request, Result> Sweep::with_its_batch(const PlannedRun& job, Console& console) {
  Request request = *job.request;
  if (request.spec.batch_size != kLargestBatch) return request;
  for (const Result& run : file_.runs()) {
    const auto found = std::ranges::find(run.notes, kLargestBatchNote, &Note::code);
    if (run.case_id != job.key.first || found == run.notes.end()) continue;
    request.spec.batch_size = run.spec.batch_size;
    request.notes.push_back(*found);
    return request;
  }
  return find_largest_batch(request, context_.executor,
                            [&](int64_t batch, bool fits) { console.tried(batch, fits); });
}

/// When a rank dies, a launcher kills the others, so what has been measured must be on disk by then.
void Sweep::save_progress(Result so_far, const PlannedRun& job) {
  if (steady_s() < next_save_s_) return;
  const double began_s = steady_s();
  so_far.status = Status::failed;
  add_note(so_far.notes, "failed", "the job ended before this run did");
  summarise(so_far);
  add(so_far, job);
  save();
  file_.remove(file_.runs().size() - 1);
  next_save_s_ = steady_s() + 100 * (steady_s() - began_s);  // at most a hundredth of the time
}

/// A failure ends the sweep, but only after what was measured has been printed.
void Sweep::save() {
  const double began_s = steady_s();
  try {
    writer_->save_so_far(file_);
  } catch (const Error& error) {
    save_error_ = error;
  }
  saving_s_ += steady_s() - began_s;
}

void Sweep::finish_saving() {
  try {
    if (!save_error_ && !kept_note_) kept_note_ = writer_->finish(file_, ran_to_its_end());
  } catch (const Error& error) {
    save_error_ = error;
  }
}

bool Sweep::ran_to_its_end() const {
  if (file_.health()) return !file_.health()->interrupted;
  return file_.runs().size() == jobs_.size() && !is_cut_short(file_.runs());
}

/// What an older MAT file is worth cannot be told, so it is taken for a finished result.
void Sweep::write_mat() {
  const bool finished = ran_to_its_end() && std::ranges::any_of(file_.runs(), [](const Result& run) {
                          return speed_of(run) && !run.has_note(kTimeLimit);
                        });
  save_mat(mat_, file_.runs(), finished, context_.err);
}

/// Gives it as the terminal shows it, with the paths and details that the file leaves out.
Result Sweep::add(Result result, const PlannedRun& job) {
  std::tie(result.case_id, result.repeat) = job.key;
  result.run_id = new_id();
  result.planned_runs = std::ssize(jobs_);
  result.date = utc_now();
  if (price_) {
    result.price = price_->hourly;
    if (!price_->currency.empty()) result.currency = price_->currency;
    result.summary.samples_per_price = result.samples_per_price(price_->hourly);
  }
  result.device_given = job.request->device_given;
  file_.add(result, job.request->paths);
  return result;
}

const std::vector<std::string>& output_formats() { return report::format_names(); }

Exit run_sweep(const std::vector<Request>& cases, int64_t repeats, const OutputOptions& options,
               Context& context, const report::LayerView& view) {
  return Sweep(cases, repeats, options, context).run(view);
}

}  // namespace bench
