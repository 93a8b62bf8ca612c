rule report:
    input:
        ancient(CALL.all_receipts),
    output:
        [update(name) for name in RESULT_FILES],
    log:
        CALL.path(f"logs/{CALL.id}/report.log"),
    """Write the result files, tables, figures and report.html."""
    localrule: True
    params:
        command=CALL.command,
    shell:
        RUN


rule table:
    input:
        RESULT_FILES[0],
    output:
        update(CALL.path("tables/{table}.{suffix,md|tex|csv}")),
    log:
        CALL.path(f"logs/{CALL.id}/table/{{table}}.{{suffix}}.log"),
    """A table that depends on what the runs show, or on earlier calls. The report has written it if it exists."""
    localrule: True
    params:
        command=CALL.command,
    shell:
        RUN
