"""The API's requests and replies."""
