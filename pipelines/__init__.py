"""The stages as Dagster assets, and all that joins them: site files, the workspace, reports."""
