"""`castalia forecast`: the contest between forecasters, and its report."""
