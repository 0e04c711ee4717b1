"""The journal, which holds everything that can affect a bid."""
