"""Text, counts and lengths of time, as the terminal and the board both show them."""


def safe(text: object) -> str:
    """Spell out control characters, line breaks and direction marks."""
    text = str(text)
    if text.isprintable():
        return text
    return "".join(
        c if c.isprintable() or c in "\u200d\xa0\u3000" else c.encode("unicode_escape").decode() for c in text
    )


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def span(seconds: float) -> str:
    """Say a length of time in its two largest units, such as `3h 05m`."""
    minutes, seconds = divmod(round(seconds), 60)
    hours, minutes = divmod(minutes, 60)
    days, hours = divmod(hours, 24)
    if days:
        return f"{days}d {hours}h"
    if hours:
        return f"{hours}h {minutes:02}m"
    return f"{minutes}m" if minutes else f"{seconds}s"
