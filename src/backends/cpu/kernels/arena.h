// Memory for arrays that come and go in the same order at every step. In malloc's heap small
// allocations cut up their holes, so it keeps growing, and steps pay for fresh pages long after warm-up. Here
// each step after the first finds its arrays where the one before left them.
#pragma once

#include <cstddef>

namespace bench::kernels::arena {

/// For the rest of the process. False if its address space is limited, since the arena reserves much of that.
bool open();

/// On a cache line. Null if the arena is not open, the array is empty, or there is no room.
void* take(size_t bytes);
/// False for memory that came from elsewhere.
bool give_back(void* memory);

}  // namespace bench::kernels::arena
