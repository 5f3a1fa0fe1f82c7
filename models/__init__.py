"""Tables, request and reply shapes, and migrations."""
