"""A frozen bundle, scored on a site's people. Exact counts stay here; `folder` writes what may leave."""
