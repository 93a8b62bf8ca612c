localrules:
    report,
    table,


rule report:
    """Write the result files, tables, figures and report.html."""
    input:
        ancient(CALL.all_receipts),
    output:
        [update(name) for name in RESULT_FILES],
    log:
        CALL.path(f"logs/{CALL.id}/report.log"),
    params:
        command=CALL.command,
    shell:
        RUN


rule table:
    """A figure, or a table that depends on the data or on earlier calls. The report has written them all."""
    input:
        RESULT_FILES[0],
    output:
        update(CALL.path("{folder,tables|figures}/{name}.{suffix,md|tex|csv|bib|pdf|png}")),
    log:
        CALL.path(f"logs/{CALL.id}/{{folder}}/{{name}}.{{suffix}}.log"),
    params:
        command=CALL.command,
    shell:
        RUN
