"""The subcommands that work outside the workflow: audit, export and match."""
