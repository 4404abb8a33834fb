"""The command line. All printing is here."""
