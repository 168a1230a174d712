#include <algorithm>
#include <functional>
#include <set>

#include "base/stats/summary.h"
#include "bench/base/ranges.h"
#include "bench/base/text.h"
#include "html.h"
#include "results/published/datasets.h"
#include "results/text/wording.h"

namespace bench::report {
namespace {

constexpr size_t kMostBars = 24;
constexpr size_t kMostCharts = 4;  // of lines, for one task
constexpr size_t kMostPoints = 160;

struct Entry {
  const Side* side;
  const std::vector<Case>* siblings;
  const Case* one;
  const Result& run() const { return one->typical(); }
};

/// The cases of one command, model and data set, from all files: those that share a scale.
struct Task {
  std::string title;
  std::vector<Entry> entries;
  FieldNames varying;
  bool several_sides = false;

  const Traits& traits() const { return traits_of(entries[0].one->spec()); }
  std::string name_of(const Entry& entry, const std::string& except = "") const {
    const std::string settings = describe(entry.one->spec(), without(varying, {except}));
    return several_sides ? entry.side->name + (settings.empty() ? "" : ": " + settings) : settings;
  }
};

using Charts = std::vector<Chart>;

std::string shown_of(size_t count, size_t most) {
  return count > most ? fmt::format(" (the first {} of {})", most, count) : "";
}

void add_bars(Charts& charts, const std::string& title, const std::vector<std::string>& legend,
              std::vector<Bar> bars) {
  const std::string whole = title + shown_of(bars.size(), kMostBars);
  bars.resize(std::min(bars.size(), kMostBars));
  if (bars.size() > 1) charts.push_back(bar_chart(whole, legend, bars));
}

void add_lines(Charts& charts, const std::string& title, const Axis& x, const Axis& y,
               std::vector<Line> lines) {
  std::erase_if(lines, [](const Line& line) { return line.points.empty(); });
  const std::string whole = title + shown_of(lines.size(), kMostCharts * kMostLines);
  for (size_t first = 0; first < std::min(lines.size(), kMostCharts * kMostLines); first += kMostLines) {
    const auto part = std::span(lines).subspan(first, std::min(kMostLines, lines.size() - first));
    if (auto chart = line_chart(whole, x, y, {part.begin(), part.end()})) charts.push_back(std::move(*chart));
  }
}

void throughput(const Task& task, Charts& charts) {
  if (task.traits().view != nullptr) return;  // its curves say more
  std::vector<std::string> legend;
  std::set<std::string> warnings;
  std::vector<Bar> bars;
  for (const Entry& entry : task.entries) {
    const size_t series = std::ranges::find(legend, entry.side->name) - legend.begin();
    if (series == legend.size()) legend.push_back(entry.side->name);
    const Reading speed = entry.one->speed();
    Bar bar{
        task.name_of(entry), std::vector<double>(series),
        speed ? Display().rate(speed) + (entry.one->warnings().empty() ? "" : " *") : outcome_of(entry.run()),
        entry.one->interval(), entry.side->name.ends_with(kFailedMark)};
    warnings.merge(speed ? entry.one->warnings() : std::set<std::string>());
    bar.parts.push_back(speed.value_or(0));
    bars.push_back(bar);
  }
  const bool intervals = std::ranges::any_of(bars, [](const Bar& bar) { return bar.interval.has_value(); });
  add_bars(charts,
           task.title + ": " + task.traits().unit +
               (intervals ? ", with 95% intervals" : ", from one run each") +
               (warnings.empty() ? "" : " (* " + warnings_in_words(warnings) + ")"),
           legend, bars);
}

void phases(const Task& task, Charts& charts) {
  if (!task.traits().epochs) return;
  const bool exchanges = std::ranges::any_of(
      task.entries, [](const Entry& entry) { return entry.run().summary.comm_s.has_value(); });
  std::vector<std::string> legend = {"compute", "waiting for data", "transfer", "other"};
  if (exchanges) legend.emplace_back("communication");
  std::vector<Bar> shares;
  for (const Entry& entry : task.entries) {
    const Summary& s = entry.run().summary;
    if (!s.train_s) continue;
    Bar& bar = shares.emplace_back(
        Bar{task.name_of(entry), {}, figure(100 * s.compute_s.value_or(0) / *s.train_s, 0, "% compute")});
    for (const Reading part : {s.compute_s, s.data_s, s.transfer_s, s.other_s, s.comm_s})
      bar.parts.push_back(part.value_or(0) / *s.train_s);
  }
  add_bars(charts, task.title + ": shares of the time", legend, shares);
  for (const Entry& entry :
       std::span(task.entries).first(task.entries.size() <= kMostCharts ? task.entries.size() : 0)) {
    if (entry.run().spec.suite) continue;  // whose epochs are only laps of a timed run
    std::vector<Bar> epochs;
    for (const Epoch& e : entry.run().epochs) {
      epochs.push_back({fmt::format("epoch {}{}", e.epoch, e.complete ? "" : ", in part"),
                        {e.compute_s, e.data_s, e.transfer_s, e.other_s, e.comm_s.value_or(0)},
                        time_text(e.train_s)});
    }
    add_bars(charts, trim(task.title + ": each epoch. " + task.name_of(entry)), legend, epochs);
  }
}

/// A line for each case. A long series is drawn as the means of equal stretches.
void add_by_step(Charts& charts, const Task& task, std::vector<double> Result::* series,
                 const std::string& what, const Axis& y) {
  std::vector<Line> lines;
  bool averaged = false;
  for (const Entry& entry : task.entries) {
    const std::span<const double> values = entry.run().*series;
    const size_t stretch = values.size() / kMostPoints + 1;
    averaged = averaged || stretch > 1;
    Line& line = lines.emplace_back(Line{task.name_of(entry)});
    for (size_t first = 0; first < values.size(); first += stretch)
      line.points.push_back({static_cast<double>(first) * static_cast<double>(entry.run().step_stride) + 1,
                             stats::mean(values.subspan(first, std::min(stretch, values.size() - first)))});
  }
  add_lines(charts,
            fmt::format("{}: {}{}", task.title, what, averaged ? ", as means of neighbouring steps" : ""),
            {"step"}, y, lines);
}

void steps(const Task& task, Charts& charts) {
  if (task.traits().epochs)
    add_by_step(charts, task, &Result::step_ms, "time of each step", {"ms", true, true});
}

void learning(const Task& task, Charts& charts) {
  add_by_step(charts, task, &Result::step_loss, "training loss", {"loss", true, true});
  const bool tested = std::ranges::any_of(
      task.entries, [](const Entry& entry) { return entry.run().summary.test_s.has_value(); });
  std::vector<Line> lines;
  for (const Entry& entry : task.entries) {
    Line& line = lines.emplace_back(Line{task.name_of(entry)});
    for (const Epoch& e : entry.run().epochs) {
      const Reading value =
          tested ? std::max(e.test_metric, e.test_accuracy) : std::max(e.train_metric, e.train_accuracy);
      if (value) line.points.push_back({static_cast<double>(e.epoch), *value});
    }
  }
  const MetricStyle metric = metric_style(task.entries[0].run());
  add_lines(charts, fmt::format("{}: {} {}", task.title, tested ? "test" : "training", metric.title),
            {"epoch"}, {trim(metric.title + " " + trim(metric.unit)), metric.unit.empty()}, lines);
}

/// For each setting of the others, a line over the values of `field`.
std::vector<Line> lines_over(const Task& task, const std::string& field,
                             const std::function<std::optional<Point>(const Entry&)>& point_of) {
  std::vector<Line> lines;
  for (const Entry& entry : task.entries) {
    std::optional<Point> point = point_of(entry);
    const auto x = parse_real(values_of(entry.one->spec())[field]);
    if (!point || !x) continue;
    point->x = *x;
    auto line = std::ranges::find(lines, task.name_of(entry, field), &Line::name);
    (line != lines.end() ? *line : lines.emplace_back(Line{task.name_of(entry, field)}))
        .points.push_back(*point);
  }
  return lines;
}

void sweeps(const Task& task, Charts& charts) {
  const std::string& unit = task.traits().unit;
  FieldNames sizes = {"batch_size", "threads", "num_workers", "ranks"};
  const Spec& first = task.entries[0].one->spec();
  for (const std::string& name : parameter_names({first})) {
    if (first.parameter<int64_t>(name) && name != "vocab_size") sizes.push_back(name);  // that is only a cap
  }
  for (const std::string& field : sizes) {
    if (!contains(task.varying, field)) continue;
    const std::string name = replace_all(field, "_", " ");
    add_lines(charts, fmt::format("{}: {} by {}", task.title, unit, name), {name, true}, {unit, true, true},
              lines_over(task, field, [](const Entry& entry) {
                const Reading speed = entry.one->speed();
                return speed ? std::optional(Point{0, *speed, entry.one->interval()}) : std::nullopt;
              }));
  }
  if (!contains(task.varying, "ranks")) return;
  add_lines(charts, task.title + ": scaling efficiency", {"ranks", true}, {"%", false, true},
            lines_over(task, "ranks", [](const Entry& entry) {
              const auto scaling = scaling_of(*entry.one, *entry.siblings);
              return scaling ? std::optional(Point{0, 100 * scaling->efficiency}) : std::nullopt;
            }));
}

void layers(const Task& task, Charts& charts) {
  for (const Entry& entry : task.entries) {
    const Result& run = entry.run();
    if (!run.profile) continue;
    std::vector<Bar> bars;
    for (const LayerTime& layer : run.layers) {
      // A model that is one container has nothing to show at its top level.
      const bool opened =
          !layer.children.empty() && layer.forward_s + layer.backward_s > 0.5 * run.profile->step_s;
      for (const LayerTime& row : opened ? std::span(layer.children) : std::span(&layer, 1)) {
        const double total_s = row.forward_s + row.backward_s;
        bars.push_back({fmt::format("{}, {:.1f}%", row.name, 100 * total_s / run.profile->step_s),
                        {row.forward_s, row.backward_s},
                        time_text(total_s)});
      }
    }
    std::ranges::stable_sort(bars, std::greater(),
                             [](const Bar& bar) { return bar.parts[0] + bar.parts[1]; });
    add_bars(charts, trim(task.title + ": a step by layer, slowest first. " + task.name_of(entry)),
             {"forward", "backward"}, bars);
  }
}

std::vector<Task> tasks_of(const std::vector<Side>& sides, const std::vector<std::vector<Case>>& cases) {
  std::vector<Task> tasks;
  std::map<std::string, size_t> positions;
  for (size_t side = 0; side < sides.size(); ++side) {
    for (const Case& one : cases[side]) {
      const Spec& spec = one.spec();
      const auto [position, added] =
          positions.emplace(describe(spec, {"command", "model", "data"}), tasks.size());
      const std::string& model = one.typical().model.title.empty() ? spec.model : one.typical().model.title;
      if (added)
        tasks.push_back({fmt::format(fmt::runtime(traits_of(spec).title), fmt::arg("model", model),
                                     fmt::arg("data", io::data_title(spec.data)))});
      tasks[position->second].entries.push_back({&sides[side], &cases[side], &one});
    }
  }
  for (Task& task : tasks) {
    std::vector<Spec> specs;
    std::vector<std::vector<Spec>> by_side(sides.size());
    for (const Entry& entry : task.entries)
      by_side[entry.side - sides.data()].push_back(specs.emplace_back(entry.one->spec()));
    task.several_sides = task.entries.front().side != task.entries.back().side;
    // Other work is always named. A setting is named only where it tells one file's own cases apart.
    for (const Spec& spec : specs) {
      for (const std::string& field : unlike_fields(specs[0], spec)) task.varying.push_back(field);
    }
    task.varying = distinguishing_fields(by_side, task.varying);
    // The files' versions of a case go next to each other.
    std::map<std::string, size_t> order;
    for (const Spec& spec : specs) order.emplace(describe(spec, task.varying), order.size());
    std::ranges::stable_sort(task.entries, {}, [&](const Entry& entry) {
      return order.at(describe(entry.one->spec(), task.varying));
    });
  }
  return tasks;
}

}  // namespace

std::vector<ChartSection> chart_sections(const std::vector<Side>& sides) {
  auto cases = mapped(sides, [](const Side& side) { return cases_of(side.runs); });
  const std::vector<Task> tasks = tasks_of(sides, cases);
  const auto section = [&](const char* name, const char* heading, void (*draw)(const Task&, Charts&)) {
    ChartSection result{name, heading};
    for (Task task : tasks) {
      if (draw == phases || draw == steps || draw == layers)
        std::erase_if(task.entries, [](const Entry& entry) { return entry.run().has_note(kExceedsPeak); });
      if (task.entries.empty()) continue;
      // A profile's steps are slowed by it, so beside other runs it shows its layers only.
      if (!task.traits().watched || draw == layers || tasks.size() == 1) draw(task, result.charts);
    }
    return result;
  };
  std::vector<ChartSection> sections = {
      section("throughput", "Throughput", throughput), section("time", "Where the time went", phases),
      section("steps", "Step times", steps),           section("learning", "Loss and accuracy", learning),
      section("sweeps", "Sweeps and scaling", sweeps), section("layers", "Layers", layers)};
  std::erase_if(sections, [](const ChartSection& one) { return one.charts.empty(); });
  return sections;
}

}  // namespace bench::report
