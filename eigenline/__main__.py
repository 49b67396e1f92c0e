"""Run the command line, for ``python -m eigenline``."""

from eigenline.cli.main import main

if __name__ == "__main__":
    main()
