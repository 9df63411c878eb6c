"""Published results, run again. See docs/reproductions.md."""
