// Any part of a system's cuDNN 9.1.
#include <cstddef>

extern "C" size_t cudnnGetVersion() { return 90100; }
