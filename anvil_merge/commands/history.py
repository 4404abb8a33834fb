from anvil_merge.commands.event_text import of_raw_line

__all__ = ["of_raw_line"]
