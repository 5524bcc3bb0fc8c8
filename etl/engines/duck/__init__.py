"""The DuckDB engine, with Delta through delta-rs."""
