"""``python -m xsky``."""

from xsky.cli import main

if __name__ == "__main__":
    main()
