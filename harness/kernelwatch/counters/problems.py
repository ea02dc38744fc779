"""Says in plain words why counters could not be read."""

NO_PERMISSION = "the driver withholds them from this user"
UNSEEN = "the launch was in a CUDA graph, or did not recur, as when an autotuner chooses otherwise"
NO_VALUES = "CUPTI gave no value for any hardware counter"
HOW_TO_GRANT = (
    "To grant them, put `options nvidia NVreg_RestrictProfilingToAdminUsers=0` in "
    "/etc/modprobe.d/nvidia-counters.conf, rebuild the initramfs and reboot.\n"
    "Or run as root; in a container, add --cap-add=SYS_ADMIN."
)
# By a part of the profiler's message. These hold for the machine, so one run meets each only once.
_OF_THE_MACHINE = {
    NO_VALUES: NO_VALUES,
    "VIRTUALIZED_DEVICE": "this virtual GPU does not offer them",
    "INSUFFICIENT_PRIVILEGES": NO_PERMISSION,
    "HARDWARE_BUSY": "another tool, such as DCGM, is using them",
    "NOT_SUPPORTED": "this GPU, driver or sandbox does not offer them",
}


def of_the_machine(message: str) -> str | None:
    return next((text for part, text in _OF_THE_MACHINE.items() if part in message), None)


def plain(message: str) -> str:
    first_line = message.partition("\n")[0][:200]
    if message == UNSEEN:
        return message
    if first_line.endswith(": missing"):
        return "they need CUPTI 12.6 or later, and the program brings an older one"
    return of_the_machine(message) or f"the profiler failed ({first_line})"
