# otgm run ... -- --profile slurm, or: snakemake --profile workflow/profiles/slurm
# Memory, time and GPUs come from the rules. docs/reproducing.md shows how to name an account and a partition.
executor: slurm
jobs: 50
keep-going: true
retries: 2  # a job that ran out of time resumes from its checkpoint
latency-wait: 60
