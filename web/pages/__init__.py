"""Each module here has a `router` of pages, and is found by itself."""
