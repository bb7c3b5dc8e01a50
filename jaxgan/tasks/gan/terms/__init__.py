"""What can be added to a player's adversarial loss. Each file has one kind of term."""
