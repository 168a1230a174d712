// The parsers that this project wrote, each with a sound input and with what must hold for any input that it
// accepts. libFuzzer drives these under scripts/fuzz, and seeded mutations do in the tests.
#pragma once

#include <algorithm>
#include <stdexcept>

#include "../../src/cli/flag.h"
#include "bench/io/corpus.h"
#include "bench/io/idx.h"
#include "bench/io/safetensors.h"
#include "bench/report/formats.h"
#include "bench/report/page.h"

namespace bench::fuzz {

inline void require(bool holds) {
  if (!holds) throw std::logic_error("a parser accepted what it should not have");
}

inline void require_whole(const io::Images& images) {
  require(images.count() > 0 && std::ssize(images.pixels) == images.count() * images.rows * images.columns);
}

struct Parser {
  std::string name;
  std::string sample;
  void (*parse)(const std::string& bytes);  // may throw Error, and nothing else
};

inline std::vector<Parser> parsers() {
  using namespace std::string_literals;
  const std::string header = R"({"w":{"dtype":"F32","shape":[1,2],"data_offsets":[0,8]}})";
  return {
      {"idx", "\0\0\x08\x01\0\0\0\x02\x01\x00\0\0\x08\x03\0\0\0\x02\0\0\0\x01\0\0\0\x02wxyz"s,
       [](const std::string& bytes) {
         require_whole(
             io::idx_images(bytes.substr(std::min<size_t>(10, bytes.size())), "", bytes.substr(0, 10), ""));
       }},
      {"csv", "title\n,label,a,b,c,d\n0,1,2,3,4,5\n\n1,\"0\",6.0,7,8,255,\n",
       [](const std::string& bytes) {
         if (const auto images = io::parse_csv_images(bytes, "")) require_whole(*images);
       }},
      {"text", "the <unk> cat\n\n sat on the\tmat",
       [](const std::string& bytes) {
         const io::Corpus corpus = io::tokenise(bytes.substr(0, bytes.size() / 2), bytes, "", 4);
         require(corpus.vocabulary <= 4 && std::ranges::all_of(corpus.valid, [&](int32_t word) {
                   return word >= 0 && word < corpus.vocabulary;
                 }));
       }},
      {"safetensors", static_cast<char>(header.size()) + "\0\0\0\0\0\0\0"s + header + "12345678",
       [](const std::string& bytes) {
         for (const auto& [name, tensor] : io::parse_safetensors(bytes))
           require(tensor.bytes.size() <= bytes.size() &&
                   std::ranges::none_of(tensor.shape, [](int64_t size) { return size < 0; }));
       }},
      {"ranges", "1:64:x2,7,10:20:+5",
       [](const std::string& bytes) {
         const std::vector<int64_t> values = cli::Flag{"n", bytes}.integers(0, 1'000'000'000);
         require(!values.empty() && std::ranges::min(values) >= 0 &&
                 std::ranges::max(values) <= 1'000'000'000);
       }},
      {"results",
       R"({"schema":1,"tool":{},"runs":[{"status":"ok","spec":{"model":"a","device":"cpu","batch_size":1,"ranks":1,"method":null},)"
       R"("epochs":[{"epoch":1,"samples":4,"train_s":2,"train_accuracy":5}],"step_ms":[1,2],"step_loss":[3,null],"profile":{"step_s":1},)"
       R"("layers":[{"name":"l","forward_s":1}],"summary":{"samples_per_s":2,"train_s":2,"learned":true},"notes":[{"code":"x"}]},)"
       R"({"status":"ok","spec":{"model":"a","device":"cpu","batch_size":2,"target_accuracy":5},"summary":{"samples_per_s":3,"learned":true}}]})",
       [](const std::string& bytes) {
         const auto file = report::ResultFile::from_text(bytes, "");
         for (const std::string& format : report::format_names()) report::render(file, format);
         require(report::ResultFile::from_text(file.json(), "").json() == file.json());
         if (file.runs().empty()) return;
         const std::string html = report::make_page({{"a", file.runs()}, {"b", file.runs()}}, {}).html +
                                  report::make_page({{"a", file.runs()}}, {}).html;
         require(html.find("<script") == std::string::npos);
       }}};
}

/// Whether the bytes were accepted.
inline bool feed(const Parser& parser, const std::string& bytes) {
  try {
    parser.parse(bytes);
    return true;
  } catch (const Error&) {
    return false;
  }
}

}  // namespace bench::fuzz
