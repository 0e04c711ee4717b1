"""What may be spent: budgets, their periods, the ledger and the stops."""
