"""Writing cases from documents: what a model is shown and asked, and how far to believe what it writes."""
