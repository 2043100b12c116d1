"""`python -m shapecall` is the `shapecall` command."""

from shapecall.cli import main

if __name__ == "__main__":
    raise SystemExit(main())
