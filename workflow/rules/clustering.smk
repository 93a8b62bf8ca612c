rule matrix:
    """Read a data matrix."""
    input:
        upstream("matrix"),
    output:
        job_log("matrix"),
    threads: 1
    resources:
        mem_mb=2000,
        runtime=20,
        gpu=0,
    params:
        runner=runner,
    shell:
        RUN_TO_THE_END


rule cluster:
    """Run one clustering experiment on one data set."""
    input:
        upstream("cluster"),
    output:
        job_log("cluster"),
    threads: 1
    resources:
        mem_mb=3000,
        runtime=120,
        gpu=0,
    params:
        runner=runner,
    shell:
        RUN_TO_THE_END
