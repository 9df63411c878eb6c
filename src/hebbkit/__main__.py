"""``python -m hebbkit`` is the ``hebbkit`` command."""

from hebbkit.cli import main

if __name__ == "__main__":
    main()
