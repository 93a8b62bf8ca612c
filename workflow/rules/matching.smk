rule train:
    """Train a method, predict the frozen pairs and score them."""
    input:
        upstream("train"),
    output:
        job_log("train"),
    threads: CONFIG.threads
    resources:
        mem_mb=16000 if CONFIG.backbone.finetune else 3000,
        runtime=1440 if CONFIG.backbone.finetune else 240,
        gpu=GPUS,
    params:
        runner=runner,
    shell:
        RUN_TO_THE_END


rule external:
    """Score matchings that other code made."""
    input:
        upstream("external"),
    output:
        job_log("external"),
    threads: 1
    resources:
        mem_mb=1000,
        runtime=20,
        gpu=0,
    params:
        runner=runner,
    shell:
        RUN_TO_THE_END
