"""What can go wrong with a program's file."""


class SaveError(ValueError):
    """The program relies on something that a file can't hold. The message gives a way out."""


class LoadError(ValueError):
    """The file isn't a program, is damaged, or needs a later release."""


class Malformed(Exception):
    """A part of a file breaks the format's rules."""


def require(condition: object, message: str) -> None:
    if not condition:
        raise Malformed(message)
