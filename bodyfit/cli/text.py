"""Users' text, made safe to print."""


def printable(text: str) -> str:
    """A label inside a file must not be able to send commands to the terminal."""
    return "".join(character if character.isprintable() or character == "\n" else "?" for character in text)
