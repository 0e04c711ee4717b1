"""What an advertiser asks for beyond the budget. A goal only ever lowers the budget's bid."""
