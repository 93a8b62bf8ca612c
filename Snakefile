# The whole benchmark: snakemake --cores 8 [--config preset=... data_dir=... out=...] [--configfile FILE]


include: "workflow/rules/common.smk"


rule all:
    input:
        RESULT_FILES,


include: "workflow/rules/data.smk"
include: "workflow/rules/matching.smk"
include: "workflow/rules/clustering.smk"
include: "workflow/rules/report.smk"
