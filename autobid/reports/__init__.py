"""Charts, and the pages that commands write to files."""
