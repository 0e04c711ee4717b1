"""The public tables: their columns, one reader and one writer."""
