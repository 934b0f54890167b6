"""What local decisions cost, earn and survive."""
