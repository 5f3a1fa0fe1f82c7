"""The reports of a run: for the terminal, and as Markdown, JUnit and JSON."""
