"""What an agent asks of the server during a run: its tools and its memory."""
