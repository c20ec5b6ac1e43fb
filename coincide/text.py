"""Names, cells and messages from outside may hold what a terminal would obey."""


def printable(text: str) -> str:
    """One line, with its control characters spelled out."""
    return "".join(char if char.isprintable() else repr(char)[1:-1] for char in text)
