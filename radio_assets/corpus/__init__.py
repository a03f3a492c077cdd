"""Files and hub datasets in, prompts and texts out."""
