rule train:
    """Train a method, predict the frozen pairs and score them."""
    input:
        before("train"),
    output:
        CALL.receipt_of("train"),
    log:
        CALL.log_of("train"),
    threads: CONFIG.threads
    resources:
        mem_mb=16000 if FINETUNES else 3000,
        runtime=1440 if FINETUNES else 240,
        gpu=GPUS,
    params:
        command=CALL.command,
    shell:
        RUN


rule external:
    """Score matchings that other code made."""
    input:
        before("external"),
    output:
        CALL.receipt_of("external"),
    log:
        CALL.log_of("external"),
    threads: 1
    resources:
        mem_mb=1000,
        runtime=20,
        gpu=0,
    params:
        command=CALL.command,
    shell:
        RUN
