"""Local models: generating, fine-tuning and reading."""
