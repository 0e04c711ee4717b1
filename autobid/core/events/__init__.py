"""What happened: events, let in once each and kept until they count."""
