"""What every role runs on: its context, retries, clocks, logs and metrics."""
