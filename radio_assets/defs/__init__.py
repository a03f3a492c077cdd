"""Assets, partitions, checks, jobs and resources: wiring only."""
