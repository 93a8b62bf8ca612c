"""What the workflow's rules call: one module a stage, each with a `run(step)`."""
