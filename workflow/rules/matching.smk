rule train:
    """Train a method, predict the frozen pairs and score them."""
    input:
        upstream("train"),
    output:
        job_log("train"),
    params:
        runner=runner,
    threads: CONFIG.threads
    resources:
        mem_mb=16000 if CONFIG.backbone.finetune else 3000,
        runtime=1440 if CONFIG.backbone.finetune else 240,
        gpu=GPUS,
    shell:
        RUN_TO_THE_END


rule external:
    """Score matchings that other code made."""
    input:
        upstream("external"),
    output:
        job_log("external"),
    params:
        runner=runner,
    threads: 1
    resources:
        mem_mb=1000,
        runtime=20,
        gpu=0,
    shell:
        RUN_TO_THE_END
