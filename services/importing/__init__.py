"""Reading the files that people already have into dataset items."""
