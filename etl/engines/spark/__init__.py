"""The Spark engine. Its workers read the extract and write the workspace, so they must see both."""
