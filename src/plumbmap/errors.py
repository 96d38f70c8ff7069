"""The one error that users are meant to see."""


class InputError(ValueError):
    """An input or an option is wrong. The message says what was found and what to do."""
