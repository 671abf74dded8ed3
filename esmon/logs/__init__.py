"""Files to runs: discovery, readers, following, and the event writer that jobs use."""
