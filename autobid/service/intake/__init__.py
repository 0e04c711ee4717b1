"""The intake role: from events, edits, switches and files to the journal."""
