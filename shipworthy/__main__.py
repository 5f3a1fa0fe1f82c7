"""`python -m shipworthy` is the `shipworthy` command."""

from shipworthy.cli import main

main()
