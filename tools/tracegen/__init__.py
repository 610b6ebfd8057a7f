"""rearview-tracegen: turns a file of tracepoint definitions into C."""
