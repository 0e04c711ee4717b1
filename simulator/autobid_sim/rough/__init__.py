"""Closed-loop markets with late charges, floors and few clicks, and a judge of pacing in them."""
