"""The commands. Each imports what is heavy inside its function, so that --help starts quickly."""
