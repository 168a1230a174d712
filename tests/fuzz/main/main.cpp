// libFuzzer's entry. $BENCH_FUZZ_PARSER names the parser, and its sample is put into the corpus folder.
#include <cstdlib>
#include <fstream>

#include "../parsers.h"

namespace {

const bench::fuzz::Parser& chosen() {
  static const std::vector<bench::fuzz::Parser> all = bench::fuzz::parsers();
  static const char* const name = std::getenv("BENCH_FUZZ_PARSER");
  return all.at(std::ranges::find(all, name != nullptr ? name : "", &bench::fuzz::Parser::name) -
                all.begin());
}

}  // namespace

extern "C" int LLVMFuzzerInitialize(const int* count, char*** arguments) {
  std::ofstream(std::string((*arguments)[*count - 1]) + "/sample") << chosen().sample;
  return 0;
}

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* bytes, size_t size) {
  bench::fuzz::feed(chosen(), {bytes, bytes + size});
  return 0;
}
