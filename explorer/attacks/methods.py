"""The attacks that `method=` can name. Nothing here imports torch."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Method:
    label: str
    function: str
    """Where it is, within this package. It takes a `Batch`, and any of `steps`, `step_size`, `loss` and `restart`."""
    steps: int
    loss: str = "margin"
    takes_step_size: bool = False
    is_minimal: bool = False
    """It seeks the smallest perturbation that fools, and so needs no budget."""
    draws: str = "start"
    """Names its stream of random numbers."""
    title: str = "{label}-{steps}"


METHODS = {
    "pgd": Method("PGD", "pgd:pgd_with_shortcut", steps=20, loss="ce", takes_step_size=True),
    "fgsm": Method("FGSM", "fgsm:fgsm", steps=1, loss="ce", title="FGSM"),
    "apgd": Method("APGD", "apgd:apgd", steps=100, loss="ce"),
    "cw": Method("Carlini-Wagner", "cw:cw_from_both_sides", steps=100, is_minimal=True, title="Carlini-Wagner"),
    "fmn": Method("FMN", "fmn:fmn_from_both_sides", steps=100, is_minimal=True),
    "fab": Method("FAB", "fab:fab_towards_each_class", steps=100, is_minimal=True),
    "square": Method("Square", "square:square", steps=5000, draws="square"),
    "noise": Method("Noise (control)", "noise:noise", steps=1, draws="noise", title="Random noise"),
}
