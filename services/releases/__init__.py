"""What is live, and what may go live."""
