"""Who bids: the campaigns, their hours, operators' switches and the rollout."""
