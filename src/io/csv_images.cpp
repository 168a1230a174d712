#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <set>
#include <vector>

#include "bench/core/error.h"
#include "bench/core/text.h"
#include "bench/io/idx.h"

namespace bench::io {
namespace {

using Cells = std::vector<std::string_view>;

/// The smallest picture is 2 x 2. Lines above the table with fewer cells than that are titles.
constexpr size_t kLeastCells = 4;

std::string_view bare(std::string_view cell) {
  constexpr std::string_view kAround = " \t\"'\xc2\xa0";
  cell.remove_prefix(std::min(cell.find_first_not_of(kAround), cell.size()));
  return cell.substr(0, cell.find_last_not_of(kAround) + 1);
}

/// Semicolons and tabs go before commas, which beside them are decimal marks.
char separator_of(std::string_view line) {
  for (const char separator : {';', '\t', '|', ','}) {
    if (static_cast<size_t>(std::ranges::count(line, separator)) + 1 >= kLeastCells) return separator;
  }
  return ' ';
}

/// Without the empty cells at the end, which spreadsheets add.
void split_cells(std::string_view line, char separator, Cells& cells) {
  cells.clear();
  for (size_t at = 0; at <= line.size();) {
    const size_t end = std::min(line.find(separator, at), line.size());
    if (separator != ' ' || end > at) cells.push_back(bare(line.substr(at, end - at)));
    at = end + 1;
  }
  while (!cells.empty() && cells.back().empty()) cells.pop_back();
}

std::optional<double> number_in(std::string_view cell) {
  if (const auto whole = parse_integer(cell)) return static_cast<double>(*whole);
  return parse_real(replace_all(std::string(cell), ",", "."));
}

std::optional<int64_t> side_of(size_t pixels) {
  const int64_t side = std::llround(std::sqrt(static_cast<double>(pixels)));
  return static_cast<size_t>(side * side) == pixels ? std::optional(side) : std::nullopt;
}

class Reader {
 public:
  explicit Reader(const std::string& name) : name_(name) {}

  std::optional<Images> read(std::string_view text) {
    const size_t bytes = text.size();
    while (!text.empty()) {
      const std::string_view line = text.substr(0, text.find('\n'));
      text.remove_prefix(std::min(line.size() + 1, text.size()));
      ++line_number_;
      if (line.starts_with("# ")) continue;  // a comment, which a spreadsheet's #N/A is not
      if (columns_ == 0) separator_ = separator_of(line);
      split_cells(line, separator_, cells_);
      if (cells_.empty()) continue;
      if (columns_ == 0) {
        if (!starts_the_table()) continue;
        if (side_of(cells_.size() - first_)) return std::nullopt;
        lay_out();
        images_.pixels.reserve(bytes / 2);  // a pixel takes a digit and a separator
      }
      add_row();
    }
    if (columns_ == 0) throw Error(fmt::format("'{}' has no rows of numbers", name_));
    return std::move(images_);
  }

 private:
  Error refuse(const std::string& problem) const {
    return Error(fmt::format("line {} of '{}' {}", line_number_, name_, problem));
  }

  /// Otherwise it is a title or the header. A header may say where the label is.
  bool starts_the_table() {
    if (cells_.size() < kLeastCells) return false;
    const auto numbers = std::ranges::count_if(cells_, [](auto cell) { return number_in(cell).has_value(); });
    static const std::set<std::string> names = {"label", "labels", "class", "target", "y", "digit"};
    const auto label = std::ranges::find_if(cells_, [](auto cell) { return names.contains(lower(cell)); });
    if (label == cells_.end() && 2 * numbers > std::ssize(cells_) && !counts_columns()) return true;
    first_ = cells_[0].empty() || lower(cells_[0]) == "id" || lower(cells_[0]) == "index" ? 1 : 0;
    label_ = label == cells_.end() ? first_ : label - cells_.begin();
    return false;
  }

  /// pandas heads unnamed columns 0, 1, 2 and so on, which no image of more than 256 pixels can be.
  bool counts_columns() const {
    const size_t first = cells_[0].empty() ? 1 : 0;
    for (size_t i = first; i < cells_.size(); ++i) {
      if (cells_[i] != std::to_string(i - first)) return false;
    }
    return cells_.size() > 257;
  }

  void lay_out() {
    columns_ = cells_.size();
    const auto side = side_of(columns_ - first_ - 1);
    if (!side || label_ >= columns_) {
      throw refuse(fmt::format("has {} values, which is not a label and a square of pixels, such as 1 + 784",
                               columns_ - first_));
    }
    images_.rows = images_.columns = *side;
  }

  void add_row() {
    if (cells_.size() != columns_)
      throw refuse(fmt::format("has {} values where the rows above have {}", cells_.size(), columns_));
    for (size_t i = first_; i < columns_; ++i) {
      const double value = number_in(cells_[i]).value_or(-1);
      if (value < 0 || value > 255 || value != std::floor(value)) {
        throw refuse(fmt::format("has '{}' in column {}, where a {} must be a whole number from 0 to 255",
                                 cells_[i].substr(0, 40), i + 1, i == label_ ? "label" : "pixel"));
      }
      (i == label_ ? images_.labels : images_.pixels) += static_cast<char>(static_cast<uint8_t>(value));
    }
  }

  const std::string& name_;
  Images images_;
  Cells cells_;
  int64_t line_number_ = 0;
  char separator_ = ',';
  size_t columns_ = 0;  // 0 until the first row
  size_t first_ = 0;    // 1 if the first column numbers the rows
  size_t label_ = 0;
};

}  // namespace

std::optional<Images> parse_csv_images(std::string_view text, const std::string& name) {
  refuse_html(text, name);
  return Reader(name).read(text);
}

}  // namespace bench::io
