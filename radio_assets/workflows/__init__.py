"""What the product does: a study's stages, staleness, results and detection."""
