"""An agent's conversation tests, their runs, and Builder, which proposes tests and fixes."""
