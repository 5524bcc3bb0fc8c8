"""A first look at an extract: writing its site file, and finding what would stop a build."""
