"""What operators ask and order, shared by the commands and HTTP."""
