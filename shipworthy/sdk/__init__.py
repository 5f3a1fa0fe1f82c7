"""The code that runs inside an agent's own process.

That process may be another Python (3.10 or later) with none of our dependencies, so this package imports only the
standard library. The exception is pydantic, loaded when a type hint needs it.
"""
