"""One module for each noun. Each is found and imported at start."""
