"""`python -m likefree`."""

from likefree.cli import main

if __name__ == "__main__":
    raise SystemExit(main())
