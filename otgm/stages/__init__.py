"""What the workflow's rules call. `job` runs a bundle of steps; a stage is a module with `run(work)`."""
