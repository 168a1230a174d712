#include "run_text.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "bench/base/ranges.h"
#include "bench/base/text.h"
#include "results/answers/answers.h"
#include "results/compare/fields.h"
#include "results/published/datasets.h"
#include "sweep_text.h"

namespace bench::report {
namespace {

constexpr size_t kMostColumns = 80;

struct Cell {
  std::string heading;  // as wide as the column
  Reading value;
  std::string text;
  int need = 9;  // the least needed go, where there is no room for all

  /// With fewer digits, if the text is too wide.
  std::string fitted() const {
    std::string shown = text;
    for (int digits = 6; shown.size() > heading.size() && value && digits > 0; --digits)
      shown = fmt::format("{:.{}g}", *value, digits);
    return fmt::format("{:>{}}", shown, heading.size());
  }
};

size_t width_of(const std::vector<Cell>& cells) {
  size_t width = cells.size() - 1;
  for (const Cell& cell : cells) width += cell.heading.size();
  return width;
}

/// The same columns for every epoch of a run.
std::vector<Cell> epoch_cells(const Result& result, const Epoch& e, const Display& display) {
  const Spec& spec = result.spec;
  const MetricStyle metric = metric_style(result);
  std::vector<Cell> cells = {
      {traits_of(spec).trains ? "epoch" : "pass", std::nullopt, std::to_string(e.epoch)}};
  const auto add_metric = [&](const char* split, Reading value) {
    cells.push_back({split + metric.mark, value, metric.text(value)});
  };
  const auto add_time = [&](const char* heading, Reading value, int need) {
    cells.push_back(
        {heading, value, display.verbose || !(value >= 1.0) ? figure(value, 3) : three_digits(*value), need});
  };
  if (traits_of(spec).trains) {
    const bool has_metric = result.model.metric != "loss";
    cells.push_back({"      lr", e.lr, fmt::format("{:.3g}", e.lr), 3});
    cells.push_back(
        {"    loss", e.train_loss,
         e.train_loss < 0.01 && e.train_loss ? fmt::format("{:.2e}", *e.train_loss) : figure(e.train_loss, 4),
         metric.from_loss ? 2 : 9});
    if (has_metric) add_metric("train ", e.train_metric ? e.train_metric : e.train_accuracy);
    if (has_test_pass(spec) && metric.from_loss) add_metric("valid ", e.valid_metric);
    if (has_test_pass(spec)) add_metric("test ", e.test_metric ? e.test_metric : e.test_accuracy);
  }
  add_time(" data s", e.data_s, 5);
  add_time("transfer s", e.transfer_s, spec.device.is_cpu() ? 0 : 4);
  add_time("compute s", e.compute_s, 9);
  if (spec.ranks > 1 && !spec.independent) add_time(" comm s", e.comm_s, 9);
  add_time(traits_of(spec).trains ? " epoch s" : "  pass s", e.train_s, 1);
  const Reading speed = result.if_possible(static_cast<double>(e.samples) / e.train_s);
  cells.push_back({" samples/s", speed, display.rate(speed)});
  while (width_of(cells) > std::min(kMostColumns, display.columns) && cells.size() > 1)
    cells.erase(std::ranges::min_element(cells, {}, &Cell::need));
  return cells;
}

/// A run of a set length over little data would print hundreds of epochs a second.
bool lists_epochs(const Spec& spec) { return traits_of(spec).trains || spec.epochs; }

std::string settings(const Spec& spec, const Display& display) {
  std::vector<std::string> parts = {
      spec.engine + " engine", to_string(spec.precision),
      traits_of(spec).trains ? spec.optimizer : "inference",
      fmt::format("batch {}{}", spec.batch_size, spec.scaling == "weak" ? " a rank" : "")};
  if (spec.accumulate > 1) parts.push_back(fmt::format("{} batches a step", spec.accumulate));
  if (spec.lora > 0) parts.push_back(fmt::format("LoRA of rank {}", spec.lora));
  if (spec.weights != WeightType::fp32) parts.push_back(to_string(spec.weights) + " weights");
  if (spec.checkpoints()) parts.emplace_back("checkpointing");
  if (spec.ranks > 1)
    parts.push_back(fmt::format("{} {}ranks", spec.ranks, spec.independent ? "independent " : ""));
  if (spec.shards())
    parts.emplace_back(spec.shard == ShardMode::full ? "fully sharded" : "optimizer sharded");
  if (spec.exchange != WeightType::fp32 && (spec.ranks > 1 || spec.shards()))
    parts.push_back(to_string(spec.exchange) + " exchange");
  if (spec.limit) parts.push_back("first " + counted(*spec.limit, "sample"));
  if (!spec.label.empty()) parts.push_back("label: " + spec.label);
  const std::string shape = with_real_sizes(describe(spec, shape_fields({spec}, display)), spec);
  return printable(join(parts, ", ")) + (shape.empty() ? "" : "\n" + printable(shape));
}

std::string header(const Result& result, const Display& display) {
  const Spec& spec = result.spec;
  const std::string text = printable(fmt::format("{} on {}, {}", model_title(result),
                                                 io::data_title(spec.data), device_title(result))) +
                           "\n" + settings(spec, display) + "\n";
  const std::string headings = join(mapped(epoch_cells(result, {}, display), &Cell::heading), " ");
  return wrapped(lists_epochs(spec) ? text + "\n" + headings + "\n" : text, display.columns);
}

std::string epoch(const Result& result, const Epoch& e, double /*loss_sum*/, const Display& display) {
  if (!lists_epochs(result.spec)) return "";
  return join(mapped(epoch_cells(result, e, display), &Cell::fitted), " ") +
         (e.complete ? "" : fmt::format("\n      (ended after {})", counted(e.steps, "step"))) + "\n";
}

std::string summary(const Result& result, const Display& display) {
  return wrapped("\n" + run_answer(result) + (display.verbose ? "\n" + run_facts(result) : ""),
                 display.columns);
}

}  // namespace

const RunStyle kTextStyle = {header, epoch, summary};

std::string RunStyle::whole(const std::vector<Result>& runs, const Display& display) const {
  std::string text;
  for (const Result& run : runs) {
    text += header(run, display);
    double loss_sum = 0;
    for (const Epoch& e : run.epochs) text += epoch(run, e, loss_sum += e.train_loss.value_or(NAN), display);
    text += summary(run, display);
  }
  return text;
}

}  // namespace bench::report
