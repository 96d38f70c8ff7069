"""The one way that numbers are shown to people: in the terminal, in reports and on maps."""

WHOLE_FROM = 100
"""From here on, three significant digits leave no decimals."""


def text(value: object) -> str:
    """A number to three significant digits, or whole if it has more. Lists are joined, and nothing is a dash.

    >>> [text(value) for value in (0.98765, 1234.5, [1, 2.5], None)]
    ['0.988', '1,234', '1, 2.5', '-']
    """
    if value is None:
        return "-"
    if isinstance(value, list | tuple):
        return ", ".join(map(text, value)) or "-"
    if isinstance(value, bool) or not isinstance(value, int | float):
        return str(value)
    return f"{value:,.0f}" if abs(value) >= WHOLE_FROM else f"{value:.3g}"
