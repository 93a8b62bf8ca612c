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
    """A table that depends on the data or on earlier calls. If it exists, the report has written it."""
    input:
        RESULT_FILES[0],
    output:
        update(CALL.path("tables/{table}.{suffix,md|tex|csv}")),
    log:
        CALL.path(f"logs/{CALL.id}/table/{{table}}.{{suffix}}.log"),
    params:
        command=CALL.command,
    shell:
        RUN
