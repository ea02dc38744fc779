// The C math functions are built into NVRTC.
