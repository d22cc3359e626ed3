"""Places to keep decoded frames: a machine's memory, or a folder."""
