"""The error that the local stack shows to people."""


class StackError(Exception):
    """A program could not be fetched or a server did not start. The message says why."""


def last_lines(text: str, count: int = 20) -> str:
    """The end of a program's output, indented to sit under an error message."""
    return "\n".join(f"  {line}" for line in text.splitlines()[-count:])
