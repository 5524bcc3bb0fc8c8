"""The gates. Great Expectations judges tables of counts, so no patient's value reaches it."""
