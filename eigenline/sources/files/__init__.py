"""Each kind of file as a `Source`, and finding files on disk or behind a URL."""
