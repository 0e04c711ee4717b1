"""The history on SQLite or PostgreSQL, through SQLAlchemy Core."""
