rule fetch:
    """Find, unpack or download a data set."""
    input:
        before("fetch"),
    output:
        CALL.receipt_of("fetch"),
    log:
        CALL.log_of("fetch"),
    threads: 1
    resources:
        mem_mb=1000,
        runtime=240,
        gpu=0,
    params:
        command=CALL.command,
    shell:
        RUN


rule prepare:
    """Crop the objects and freeze the test pairs."""
    input:
        before("prepare"),
    output:
        CALL.receipt_of("prepare"),
    log:
        CALL.log_of("prepare"),
    threads: 1
    resources:
        mem_mb=2000,
        runtime=60,
        gpu=0,
    params:
        command=CALL.command,
    shell:
        RUN


rule features:
    """Cache a frozen backbone's maps."""
    input:
        before("features"),
    output:
        CALL.receipt_of("features"),
    log:
        CALL.log_of("features"),
    threads: max(CONFIG.threads, 2)
    resources:
        mem_mb=3000,
        runtime=120,
        gpu=GPUS,
    params:
        command=CALL.command,
    shell:
        RUN


rule noise:
    """Disturb the training keypoints."""
    input:
        before("noise"),
    output:
        CALL.receipt_of("noise"),
    log:
        CALL.log_of("noise"),
    threads: 1
    resources:
        mem_mb=1000,
        runtime=20,
        gpu=0,
    params:
        command=CALL.command,
    shell:
        RUN
