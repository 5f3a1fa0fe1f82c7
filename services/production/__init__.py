"""Production: runs that we invoke, that are reported or that arrive as traces, and what is made of them."""
