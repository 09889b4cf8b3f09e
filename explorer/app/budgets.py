"""The budgets on the page, which are all multiples of the one that is usual for the norm and the images."""

from explorer.threats.norms import usual_budget

USUAL_NOTCH = 8
"""Where the budget slider has the usual budget. It goes to four times as far."""
# Undefended models fall within the first three. Digits are studied up to three or four times the usual budget.
_NOTCHES_IN_COLOUR, _NOTCHES_IN_GREY = (0.5, 1, 2, 4, 6, 8, 12, 16), (2, 4, 8, 12, 16, 20, 24, 32)


def at_notch(notch: float, norm: str, channels: int) -> float:
    eps = usual_budget(norm, channels) * notch / USUAL_NOTCH
    # Three times 0.1 should be 0.3, in the copied Python too.
    return round(eps, 6) if abs(eps - round(eps, 6)) < 1e-12 else eps


def ladder(notch: float, norm: str, channels: int) -> list[float]:
    """The budgets of a robustness curve, which include the slider's."""
    notches = {notch, *(_NOTCHES_IN_GREY if channels == 1 else _NOTCHES_IN_COLOUR)} - {0}
    return [at_notch(each, norm, channels) for each in sorted(notches)]
