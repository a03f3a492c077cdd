"""Keys and schemes: key, window and token in, score out."""
