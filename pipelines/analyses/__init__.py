"""The papers' further analyses, each of which writes one folder with a page."""
