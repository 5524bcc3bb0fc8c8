"""HTML reports: one file each, with no script from elsewhere and no count under 5."""
