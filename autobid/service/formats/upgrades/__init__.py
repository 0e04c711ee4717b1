"""The steps from each released version of a format to the next. A released step never changes."""
