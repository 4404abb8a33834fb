"""The errors that users are meant to read."""


class Refusal(Exception):
    """Something that will not be done. The message says what, why and what to do next."""


class Busy(Refusal):
    """Another process holds a lock."""
