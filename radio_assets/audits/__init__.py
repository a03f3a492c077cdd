"""Audits of models that were not trained here, and the evidence that they hand over."""
