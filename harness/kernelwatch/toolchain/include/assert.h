// NVRTC has no C library. The headers of this folder stand in for those that kernels include.
// As in C, each inclusion redefines assert by the current NDEBUG.
#undef assert
#ifdef NDEBUG
#define assert(condition) (static_cast<void>(0))
#else
#define assert(condition)           \
  ((condition) ? static_cast<void>(0) \
               : __assertfail(#condition, __FILE__, __LINE__, __PRETTY_FUNCTION__, sizeof(char)))
#endif
