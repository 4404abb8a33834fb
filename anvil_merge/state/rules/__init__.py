"""One rule for each action: its preconditions, then its effect. `fold.RULES` lists them."""
