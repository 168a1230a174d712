#include "price.h"

#include <re2/re2.h>

#include <array>
#include <boost/algorithm/string/case_conv.hpp>

#include "bench/base/flag.h"
#include "bench/base/text.h"

namespace bench {
namespace {

constexpr std::array<std::pair<const char*, const char*>, 5> kSigns = {
    {{"$", "USD"}, {"€", "EUR"}, {"£", "GBP"}, {"₹", "INR"}, {"¥", "¥"}}};

std::string currency_of(const std::string& mark) {
  for (const auto& [sign, code] : kSigns) {
    if (mark.ends_with(sign)) return code;
  }
  return boost::to_upper_copy(mark);
}

}  // namespace

Price Flag::price() const {
  static const std::string mark = R"((US\$|[$€£₹¥]|[a-z]{3})?)";
  static const RE2 pattern(R"((?i)\s*)" + mark + R"([\s\pZ]*(\+?[\d.]+(?:e[-+]?\d+)?)[\s\pZ]*)" + mark +
                           R"(\s*(?:/\s*(?:h|hr|hour))?\s*)");
  std::string before;
  std::string number;
  std::string after;
  const bool fits = RE2::FullMatch(text, pattern, &before, &number, &after);
  if (fits && before.empty() && number.starts_with('.'))
    throw unfit("in single quotes if it had a $, which the shell takes away, or else start with 0");
  const double hourly = fits ? parse_real(number).value_or(0) : 0;
  // Many dollars share one sign.
  const bool agree = before.empty() || after.empty() || currency_of(before) == currency_of(after) ||
                     (before == "$" && after.size() == 3 && lower(after).ends_with('d'));
  if (hourly < 1e-9 || hourly > 1e12 || !agree)
    throw unfit("the cost of an hour, above 0 and with a point, such as 2.50, '$2.50' or 2.50EUR");
  return {hourly, currency_of(after.empty() ? before : after)};
}

std::string money_text(double amount, const std::string& currency) {
  const std::string cents = fmt::format("{:.2f}", amount);
  const bool in_cents = amount < 100 && (amount >= 1 || parse_real(cents) == amount);
  const std::string number = in_cents ? cents : three_digits(amount);
  for (const auto& [sign, code] : kSigns) {
    if (currency == code) return sign + number;
  }
  return trim(number + " " + currency);
}

}  // namespace bench
