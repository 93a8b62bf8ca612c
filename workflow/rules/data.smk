rule fetch:
    """Find, unpack or download a data set."""
    input:
        upstream("fetch"),
    output:
        job_log("fetch"),
    threads: 1
    resources:
        mem_mb=1000,
        runtime=240,
        gpu=0,
    params:
        runner=runner,
    shell:
        RUN_TO_THE_END


rule prepare:
    """Crop the objects and freeze the test pairs."""
    input:
        upstream("prepare"),
    output:
        job_log("prepare"),
    threads: 1
    resources:
        mem_mb=2000,
        runtime=60,
        gpu=0,
    params:
        runner=runner,
    shell:
        RUN_TO_THE_END


rule features:
    """Cache a frozen backbone's maps."""
    input:
        upstream("features"),
    output:
        job_log("features"),
    threads: max(CONFIG.threads, 2)
    resources:
        mem_mb=3000,
        runtime=120,
        gpu=GPUS,
    params:
        runner=runner,
    shell:
        RUN_TO_THE_END


rule noise:
    """Disturb the training keypoints."""
    input:
        upstream("noise"),
    output:
        job_log("noise"),
    threads: 1
    resources:
        mem_mb=1000,
        runtime=20,
        gpu=0,
    params:
        runner=runner,
    shell:
        RUN_TO_THE_END
