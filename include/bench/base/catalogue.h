#pragma once

/// Declares `Type name()`, which another file defines, and calls it. So an entry in a catalogue is one line.
#define BENCH_ENTRY(Type, name) \
  [] {                          \
    extern Type name();         \
    return name();              \
  }()
