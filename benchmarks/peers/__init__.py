"""The other tools: how each is installed and run. None is a dependency of the project."""
