# otgm run ... -- --profile slurm, or: snakemake --profile workflow/profiles/slurm
# Memory, time and GPUs come from the rules. Add your site's names with
#   --default-resources slurm_account=... slurm_partition=...
executor: slurm
jobs: 50
keep-going: true
retries: 2  # a job that ran out of time resumes from its checkpoint
latency-wait: 60
