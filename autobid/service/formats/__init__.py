"""Everything that is stored or sent, with its version and its upgrade steps."""
