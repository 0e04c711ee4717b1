"""The history writer role: from reports to SQL."""
