"""The data folder: key ring, artifacts and their manifests, and the DuckDB database."""
