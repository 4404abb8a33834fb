"""Jobs on a whole log: verify, repair, scrub, migrate and compact."""
