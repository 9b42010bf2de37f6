"""Users' text, made safe to print."""


def printable(text: str) -> str:
    """Text with its control characters replaced, so that a label in a file can send no command to the terminal."""
    return "".join(character if character.isprintable() or character == "\n" else "?" for character in text)
