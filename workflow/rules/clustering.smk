rule matrix:
    """Read a data matrix."""
    input:
        before("matrix"),
    output:
        CALL.receipt_of("matrix"),
    log:
        CALL.log_of("matrix"),
    threads: 1
    resources:
        mem_mb=2000,
        runtime=20,
        gpu=0,
    params:
        command=CALL.command,
    shell:
        RUN


rule cluster:
    """Run one clustering experiment on one data set."""
    input:
        before("cluster"),
    output:
        CALL.receipt_of("cluster"),
    log:
        CALL.log_of("cluster"),
    threads: 1
    resources:
        mem_mb=3000,
        runtime=120,
        gpu=0,
    params:
        command=CALL.command,
    shell:
        RUN
