rule report:
    """Write the result files, tables, figures and report.html."""
    input:
        upstream("report"),
    output:
        job_log("report"),
    threads: 1
    resources:
        mem_mb=2000,
        runtime=30,
        gpu=0,
    params:
        runner=runner,
    shell:
        RUN
