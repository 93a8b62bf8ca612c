# The whole benchmark: snakemake --cores 8 [--config preset=... data_dir=... out=...] [--configfile FILE]


include: "workflow/rules/common.smk"


rule all:
    input:
        log_of(PLAN.jobs[-1].id) if PLAN.jobs else CONFIG.out / "report.html",


include: "workflow/rules/data.smk"
include: "workflow/rules/matching.smk"
include: "workflow/rules/clustering.smk"
include: "workflow/rules/report.smk"
