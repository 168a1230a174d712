#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <map>
#include <set>
#include <vector>

#include "bench/base/error.h"
#include "bench/base/ranges.h"
#include "bench/base/text.h"
#include "bench/data/images.h"
#include "idx.h"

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

/// Without the empty cells at the end, which spreadsheets add. CSV libraries would need the separator and
/// the header's row told to them, and a cell here is a number, so there is no quoting to undo.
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

/// The columns that are headed "pixel1", "pixel2" and so on, in that order, if they are a square and most of
/// all.
std::vector<size_t> numbered_pixels(const Cells& headings) {
  std::map<std::string_view, std::map<int64_t, size_t>> by_word;
  for (size_t i = 0; i < headings.size(); ++i) {
    const size_t digits = std::min(headings[i].find_first_of("0123456789"), headings[i].size());
    if (const auto number = parse_integer(headings[i].substr(digits)))
      by_word[headings[i].substr(0, digits)][*number] = i;
  }
  std::vector<size_t> columns;
  for (const auto& [word, numbered] : by_word) {
    if (2 * numbered.size() <= headings.size() || !side_of(numbered.size())) continue;
    for (const auto& [number, column] : numbered) columns.push_back(column);
  }
  return columns;
}

using Histogram = std::map<int32_t, int64_t>;

/// Labels are small numbers, or most of those up to the largest; and many classes are not nearly all one.
bool numbers_classes(const Histogram& column, int64_t rows) {
  constexpr int32_t kSmall = 32;
  const int32_t largest = column.rbegin()->first;
  const bool nearly_one =
      std::ranges::any_of(column, [&](const auto& value) { return 10 * value.second > 9 * rows; });
  return column.size() > 1 && (largest < kSmall || (largest < 2 * std::ssize(column) && !nearly_one));
}

class Reader {
 public:
  Reader(const std::string& name, int64_t label_column) : name_(name), label_column_(label_column) {}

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
        if (pixels_.empty() && side_of(cells_.size() - first_)) return std::nullopt;
        lay_out();
        images_.pixels.reserve(bytes / 2);  // a pixel takes a digit and a separator
      }
      add_row();
    }
    if (columns_ == 0) throw Error("'{}' has no rows of numbers", name_);
    if (is_ambiguous()) {
      throw Error(
          "no heading in '{}' names the label, which could be column {} or the last; give --label-column {} "
          "or "
          "--label-column last, or head it 'label'",
          name_, first_ + 1, first_ == 0 ? "first" : "2");
    }
    if (first_above_one_.empty() && first_fraction_.empty()) scale_up();  // black and white
    return std::move(images_);
  }

 private:
  Error refuse(const std::string& problem) const {
    return Error("line {} of '{}' {}", line_number_, name_, problem);
  }

  bool is_ambiguous() const {
    if (label_named_ || !first_fraction_.empty()) return false;
    Histogram first;
    Histogram last;
    for (size_t row = 0; row < images_.labels.size(); ++row) {
      ++first[images_.labels[row]];
      ++last[static_cast<uint8_t>(images_.pixels[(row + 1) * pixels_.size() - 1])];
    }
    return last.size() > 1 &&
           (numbers_classes(last, images_.count()) || !numbers_classes(first, images_.count()));
  }

  /// Otherwise it is a title or the header. A header may say where the label is.
  bool starts_the_table() {
    if (cells_.size() < kLeastCells) return false;
    const auto numbers = std::ranges::count_if(cells_, [](auto cell) { return number_in(cell).has_value(); });
    static const std::set<std::string> names = {"label",    "labels",  "class",    "classes",
                                                "class_id", "classid", "label_id", "target",
                                                "targets",  "y",       "digit",    "category"};
    auto label = std::ranges::find_if(cells_, [](auto cell) { return names.contains(lower(cell)); });
    if (label == cells_.end() && 2 * numbers > std::ssize(cells_) && !counts_columns()) return true;
    if (label == cells_.end() && label_named_) return false;  // a row of units
    static const std::set<std::string> row_numbers = {"", "id", "index", "unnamed: 0"};
    first_ = row_numbers.contains(lower(cells_[0])) ? 1 : 0;
    if (const auto numbered = numbered_pixels(cells_);
        label == cells_.end() && numbered.size() + 1 == cells_.size() - first_) {
      // The one heading that is not a pixel's.
      for (label = cells_.begin() + static_cast<std::ptrdiff_t>(first_);
           contains(numbered, static_cast<size_t>(label - cells_.begin()));)
        ++label;
    }
    label_named_ = label != cells_.end();
    label_ = label == cells_.end() ? first_ : label - cells_.begin();
    headings_ = cells_.size();
    pixels_ = label_named_ && label_column_ == 0 ? numbered_pixels(cells_) : std::vector<size_t>();
    if (const size_t others = headings_ - first_ - 1; side_of(others) && others != pixels_.size())
      pixels_.clear();
    return false;
  }

  /// pandas heads unnamed columns 0, 1, 2 and so on, and other programs from 1. A 2 x 2 image may be that by
  /// chance.
  bool counts_columns() const {
    const size_t first = cells_[0].empty() ? 1 : 0;
    const size_t start = cells_[first] == "1" ? 1 : 0;
    for (size_t i = first; i < cells_.size(); ++i) {
      if (cells_[i] != std::to_string(start + i - first)) return false;
    }
    return cells_.size() - first > 3 * 3;
  }

  void lay_out() {
    if (!pixels_.empty()) {
      columns_ = std::max(std::ranges::max(pixels_), label_) + 1;
      images_.rows = images_.columns = *side_of(pixels_.size());
      return;
    }
    headings_ = columns_ = cells_.size();
    if (label_column_ != 0) {
      label_ = label_column_ < 0 ? columns_ - 1 : label_column_ - 1;
      label_named_ = true;
      if (label_ >= columns_) throw refuse(fmt::format("has {} columns; lower --label-column", columns_));
      if (label_ < first_) throw refuse("has row numbers in column 1; give --label-column 2 for the next");
    }
    const auto side = side_of(columns_ - first_ - 1);
    if (!side || label_ >= columns_) {
      throw refuse(fmt::format("has {} values, which is not a label and a square of pixels, such as 1 + 784",
                               columns_ - first_));
    }
    images_.rows = images_.columns = *side;
    for (size_t i = first_; i < columns_; ++i) {
      if (i != label_) pixels_.push_back(i);
    }
  }

  void add_row() {
    if (cells_.size() < columns_ || cells_.size() > headings_)
      throw refuse(fmt::format("has {} where the rows above have {}", counted(std::ssize(cells_), "value"),
                               headings_));
    images_.labels.push_back(static_cast<int32_t>(value_at(label_)));
    for (const size_t column : pixels_) add_pixel(value_at(column), column);
  }

  double value_at(size_t column) const {
    const double value = number_in(cells_[column]).value_or(-1);
    const bool label = column == label_;
    if (value >= 0 && value <= 255 && (value == std::floor(value) || (!label && value < 1))) return value;
    throw refuse(fmt::format("has {}, where a {} must be a whole number from 0 to 255{}", cell_at(column),
                             label ? "label" : "pixel",
                             !label         ? ", or any from 0 to 1"
                             : label_named_ ? ""
                                            : "; if the label is not first, give --label-column"));
  }

  /// A file whose pixels run from 0 to 1 gives the bytes that they were made from.
  void add_pixel(double value, size_t column) {
    const bool whole = value == std::floor(value);
    std::string& first = whole ? first_above_one_ : first_fraction_;
    if ((!whole || value > 1) && first.empty()) {
      const std::string other = whole ? first_fraction_ : first_above_one_;
      if (!other.empty()) {
        throw refuse(fmt::format("has {}, and {}, so its pixels are neither all from 0 to 1 nor all whole{}",
                                 cell_at(column), other,
                                 label_named_ ? "" : "; if the label is not first, give --label-column"));
      }
      first = fmt::format("line {} has {}", line_number_, cell_at(column));
      if (!whole) scale_up();
    }
    images_.pixels +=
        static_cast<char>(static_cast<uint8_t>(first_fraction_.empty() ? value : std::round(255 * value)));
  }

  void scale_up() { std::ranges::replace(images_.pixels, '\1', '\xff'); }

  std::string cell_at(size_t column) const {
    return fmt::format("'{}' in column {}", cells_[column].substr(0, 40), column + 1);
  }

  const std::string& name_;
  int64_t label_column_;
  Images images_;
  Cells cells_;
  int64_t line_number_ = 0;
  char separator_ = ',';
  size_t columns_ = 0;   // 0 until the first row
  size_t first_ = 0;     // 1 if the first column numbers the rows
  size_t headings_ = 0;  // more than columns_ if some at the end are of no use
  size_t label_ = 0;
  std::vector<size_t> pixels_;  // their columns, row by row
  bool label_named_ = false;
  std::string first_fraction_, first_above_one_;  // where such pixels were first seen
};

}  // namespace

std::optional<Images> parse_csv_images(std::string_view text, const std::string& name, int64_t label_column) {
  refuse_html(text, name);
  return Reader(name, label_column).read(text);
}

}  // namespace bench::io
