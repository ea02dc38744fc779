framework: cute
architectures: [sm_80, sm_90]  # cp.async begins with sm_80
axes:
  copy:  # from global to shared memory
    sync: {}  # LDG, then STS
    async: {}  # LDGSTS, past the registers
sizes:
  large: {side: 4096}
