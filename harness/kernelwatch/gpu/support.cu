// Holds the stream until the host has queued a launch and its two events, so that the timed span
// has no wait for the host in it. It gives up after `limit_ns`, should the host die or stall.
extern "C" __global__ void gate(volatile int const* open, unsigned long long limit_ns) {
  unsigned long long start, now;
  asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(start));
  do {
    asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(now));
  } while (!*open && now - start < limit_ns);
}
