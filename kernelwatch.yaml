# Every key is optional. The values shown are the defaults.

# architectures: [sm_80, sm_89, sm_90]  # a runner's own is always added

# The smallest change that gets an issue.
# thresholds:
#   throughput_percent: 1
#   short_throughput_percent: 3  # for cases under 50 us
#   register_steps:              # steps of 8; unset, a rise of 16 or more to above 32
#   occupancy_warps: 1
#   spill_bytes: 1

# The same keys for the cases that match a pattern, such as "copy/*/small".
# case_thresholds: {}

# tracker: local  # issues are files in .kernelwatch/issues/; or github, gitea
# issues:
#   labels: []
#   assignees: {}  # a pattern for families -> logins
#   most_new: 10   # for one delivery; the other commits share an issue

# Regressions not to file. Each names a `commit`, and may name a `case`, a `metric` and a `reason`.
accepted:
  - commit: 18fb03d5
    case: gemm_tf32/*
    metric: throughput
    reason: the new order costs four variants 3%, and gains three of the fastest 3% to 8%
