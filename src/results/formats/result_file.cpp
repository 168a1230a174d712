#include "result_file.h"

#include <fmt/format.h>

#include "base/files/limits.h"
#include "base/files/secrets.h"
#include "bench/base/error.h"
#include "bench/base/text.h"
#include "health_file.h"
#include "json_document.h"
#include "results/compare/cases.h"
#include "results/json.h"
#include "results/published/limits.h"
#include "results/version.h"

namespace bench::report {
namespace {

void check_run(const Json& run) {
  for (const char* key : {"/status", "/spec/model", "/spec/device", "/summary"}) {
    if (!run.is_object() || !run.contains(Json::json_pointer(key)))
      throw Error("a run has no \"{}\"", key + 1);
  }
}

std::string key_of(const Score& score) { return replace_all(replace_all(score.title(), " ", "_"), "-", "_"); }

void check_sizes(const Spec& spec) {
  if (spec.ranks < 1 || spec.ranks > INT32_MAX || spec.batch_size < 1 || spec.batch_size > INT32_MAX)
    throw Error("a run's \"ranks\" or \"batch_size\" is out of range");
}

/// An error's text may quote a path, and a file must be safe to share. The paths that are known come first,
/// since they may hold quotes and spaces.
std::string without_paths(std::string text, const Paths& paths) {
  for (const std::string& path : {paths.data, paths.model, paths.init, paths.save, paths.trace,
                                  paths.pictures, paths.data_dir, paths.config, paths.adapter}) {
    const io::Path plain = path.substr(0, path.find_last_not_of('/') + 1);
    std::string folder = plain.parent_path();
    if (folder.size() > 1) text = replace_all(text, folder.append("/"), "");
  }
  return io::without_folders(io::without_passwords(text));
}

/// For a run that was stored without its limit, whose layers are not known. Kernels can skip less than half
/// of a transformer's arithmetic or ResNet-50's, and three quarters of any other's.
double least_flops_share(const Result& run) {
  return run.summary.attention || run.spec.model == "resnet50" ? 0.5 : 0.25;
}

}  // namespace

ResultFile::ResultFile()
    : tool_(this_tool()), head_(fmt::format(R"("schema":{},"tool":{})", kSchema, to_json(tool_))) {}

ResultFile ResultFile::read(const io::Path& path) {
  return from_text(io::read_text(path, io::kMaxResultBytes), path);
}

ResultFile ResultFile::from_text(const std::string& text, const io::Path& path) {
  std::string remedy = "give a file written by 'bench --json'";
  try {
    Json json = parse(text);
    if (is_health_report(text)) {
      remedy = "give it to 'bench report' or 'bench compare'";
      throw Error("it is a health check, which has no runs");
    }
    if (!json.is_object() || !json["schema"].is_number() || json["schema"] < 1)
      throw Error("it is not a bench result file");
    if (json["schema"] > kSchema) {
      remedy = "update bench";
      throw Error("it has schema {}, and this bench reads up to {}", json["schema"].dump(), kSchema);
    }
    if (!json["runs"].is_array() || !json["tool"].is_object()) throw Error("it is not a bench result file");

    ResultFile file;
    file.tool_ = from_json<Tool>(json["tool"].dump());
    for (const Json& run : json["runs"]) {
      check_run(run);
      Result& read = file.runs_.emplace_back(from_json<Result>(file.run_texts_.emplace_back(run.dump())));
      check_sizes(read.spec);
      if (!read.most_samples_per_s)
        read.most_samples_per_s = published::most_samples_per_s(read, least_flops_share(read));
      published::warn_if_above_peak(read);
    }
    if (!json.value("health", Json()).is_null())
      file.health_ = from_json<HealthReport>(json["health"].dump());
    json.erase("runs");
    for (const Score& score : scores_of(file.runs_)) json.erase(key_of(score));  // json() works it out again
    const std::string head = json.dump();
    file.head_ = head.substr(1, head.size() - 2);
    return file;
  } catch (const Error& error) {
    throw Error("cannot use '{}': {}; {}", path.string(), error.what(), remedy);
  }
}

void ResultFile::add(Result result, const Paths& paths) {
  for (Note& note : result.notes) note = {note.code, without_paths(note.text, paths), note.doubtful};
  run_texts_.push_back(to_json(result));
  runs_.push_back(std::move(result));
}

void ResultFile::set_health(const HealthReport& health) {
  Json json = Json::parse(to_json(health));
  json.erase("health_schema");  // which marks a file of checks alone
  health_ = health;
  health_text_ = R"(,"health":)" + json.dump();
}

void ResultFile::remove(size_t index) {
  runs_.erase(runs_.begin() + static_cast<std::ptrdiff_t>(index));
  run_texts_.erase(run_texts_.begin() + static_cast<std::ptrdiff_t>(index));
}

std::string ResultFile::json() const {
  std::string text = "{" + head_;
  for (const Score& score : !runs_.empty() && runs_[0].spec.suite ? scores_of(runs_) : std::vector<Score>()) {
    const Json interval = score.interval ? Json{score.interval->low, score.interval->high} : Json();
    text += fmt::format(R"(,"{}":{})", key_of(score),
                        Json{{"suite", score.suite}, {"value", score.value}, {"interval", interval}}.dump());
  }
  text += health_text_ + ",\"runs\":[";
  for (const std::string& run : run_texts_) text.append(&run == run_texts_.data() ? "\n" : ",\n").append(run);
  text += "\n]}\n";
  return text;
}

ResultFile summaries_from_text(const std::string& text, const io::Path& path) {
  constexpr std::array<std::string_view, 4> kSeries = {R"("epochs":[)", R"("step_loss":[)", R"("step_ms":[)",
                                                       R"("latency_ms":[)"};
  // Inside a string a key's quotes would be escaped. A series holds no list, so the next bracket ends it.
  std::string rest;
  size_t copied = 0;
  for (size_t open = text.find('['); open != std::string::npos; open = text.find('[', open + 1)) {
    const std::string_view before(text.data(), open + 1);
    if (std::ranges::none_of(kSeries, [&](std::string_view key) { return before.ends_with(key); })) continue;
    rest.append(before.substr(std::min(copied, before.size())));
    copied = open = std::min(text.find(']', open), text.size());
  }
  try {
    return ResultFile::from_text(rest.append(text, copied), path);
  } catch (const Error&) {
    return ResultFile::from_text(text, path);  // which names the right byte
  }
}

}  // namespace bench::report
