"""How much evidence each test finds, and how often it raises a false alarm."""
