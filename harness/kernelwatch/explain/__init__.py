"""Two binaries -> causes, the change in the instruction mix, and a SASS diff."""
