#include "examples.h"

#include <deque>
#include <map>
#include <stdexcept>

namespace bench::exported {
namespace {

/// A call is its function's name and its arguments, and a dict its keys and values in turn.
struct Pickled {
  int64_t number = 0;
  std::string text;
  std::vector<const Pickled*> items;
};

/// LibTorch's unpickler builds the tensors, on whatever device and of whatever size the file says. This reads
/// protocol 2, and throws std::out_of_range for anything else.
class PickleReader {
 public:
  explicit PickleReader(std::string_view bytes) : rest_(bytes) {}

  const Pickled& read() {
    for (char code = 0; (code = take(1)[0]) != '.';) follow(code);
    return *pop();
  }

 private:
  void follow(char code) {
    switch (code) {
      case '\x80':  // PROTO
        take(1);
        return;
      case 'Q':  // BINPERSID: the storage's description stands for it
        return;
      case '(':
        return marks_.push_back(stack_.size());
      case 'N':
      case '\x88':
      case '\x89':
      case ')':
      case ']':
      case '}':
        return push({});
      case 'G':
        take(8);
        return push({});
      case 'K':
        return push({number(1)});
      case 'M':
        return push({number(2)});
      case 'J':
        return push({static_cast<int32_t>(number(4))});
      case '\x8a':  // LONG1
        return push({number(number(1))});
      case 'X':
        return push({.text = std::string(take(number(4)))});
      case 'c':  // GLOBAL: a module's name and a function's
        line();
        return push({.text = line()});
      case 'q':
      case 'r':
        memo_[number(code == 'q' ? 1 : 4)] = top();
        return;
      case 'h':
      case 'j':
        return stack_.push_back(memo_.at(number(code == 'h' ? 1 : 4)));
      case 't':
        return push({.items = pop_items(marked())});
      case '\x85':
      case '\x86':
      case '\x87':
        return push({.items = pop_items(code - '\x84')});
      case 'R':     // REDUCE
      case '\x81':  // NEWOBJ
        return push({.items = pop_items(2)});
      case 'a':
      case 'b':  // BUILD
        return append(1);
      case 's':
        return append(2);
      case 'e':
      case 'u':
        return append(marked());
      default:
        throw std::out_of_range("opcode");
    }
  }

  std::string_view take(size_t count) {
    const std::string_view taken = rest_.substr(0, count);
    rest_ = rest_.substr(count);
    return taken;
  }
  int64_t number(size_t bytes) {
    int64_t value = 0;
    take(bytes).copy(reinterpret_cast<char*>(&value), sizeof value);
    return value;
  }
  std::string line() {
    std::string text(take(rest_.find('\n')));
    take(1);
    return text;
  }

  void push(Pickled value) { stack_.push_back(&all_.emplace_back(std::move(value))); }
  Pickled* top() const { return stack_.at(stack_.size() - 1); }
  const Pickled* pop() { return pop_items(1)[0]; }
  std::vector<const Pickled*> pop_items(size_t count) {
    if (count > stack_.size()) throw std::out_of_range("stack");
    std::vector<const Pickled*> items(stack_.end() - static_cast<std::ptrdiff_t>(count), stack_.end());
    stack_.resize(stack_.size() - count);
    return items;
  }
  size_t marked() {
    const size_t mark = marks_.at(marks_.size() - 1);
    marks_.pop_back();
    return stack_.size() - mark;
  }
  void append(size_t count) {
    for (const Pickled* item : pop_items(count)) top()->items.push_back(item);
  }

  std::string_view rest_;
  std::deque<Pickled> all_;
  std::vector<Pickled*> stack_;
  std::vector<size_t> marks_;
  std::map<int64_t, Pickled*> memo_;
};

std::vector<int64_t> numbers_of(const Pickled& tuple) {
  std::vector<int64_t> numbers;
  numbers.reserve(tuple.items.size());
  for (const Pickled* item : tuple.items) numbers.push_back(item->number);
  return numbers;
}

}  // namespace

std::vector<SavedTensor> tensors_in_pickle(std::string_view pickle, size_t most) try {
  PickleReader reader(pickle);
  std::vector<SavedTensor> tensors;
  size_t visits = 0;  // a value may hold itself
  for (std::vector open = {&reader.read()}; !open.empty();) {
    const std::vector<const Pickled*>& items = open.back()->items;
    open.pop_back();
    visits += items.size();
    if (visits > 4 * pickle.size() || tensors.size() > most) return {};
    if (items.size() != 2 || !items[0]->text.starts_with("_rebuild_tensor_v")) {
      open.insert(open.end(), items.rbegin(), items.rend());
      continue;
    }
    const std::vector<const Pickled*>& arguments = items[1]->items;
    tensors.push_back({arguments.at(0)->items.at(2)->text, arguments.at(1)->number,
                       numbers_of(*arguments.at(2)), numbers_of(*arguments.at(3))});
  }
  return tensors;
} catch (const std::out_of_range&) {
  return {};
}

}  // namespace bench::exported
