"""Reading the files that people bring into items."""
