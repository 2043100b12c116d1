"""What one pass over a value has found, and where."""

from typing import Any

from shapecall.output.problems import MAX_NOTES, note, problem

# A path is (parent, step, depth), so that going down costs one tuple.
Trail = tuple[Any, str | int, int]
ROOT: Trail = (None, "", 0)


class Fit:
    """How well a value fits its place.

    `faults` rule the value out. `misfits` counts what looks wrong but is left to the validator,
    which words it better and may know better.

    `forbid_extras` says that pydantic must not ignore unknown keys this time: where a field breaks
    a rule, it could fall back on an alternative of a union that drops the field. `rework` is how
    many times a validator may go over the innermost value, since it tries each alternative of each
    union around it.
    """

    __slots__ = (
        "faults", "forbid_extras", "misfits", "null_is_absent", "repairs", "rework", "unions",
    )  # fmt: skip

    def __init__(self, null_is_absent: bool) -> None:
        self.null_is_absent = null_is_absent
        self.repairs: list[str] = []
        self.faults: list[str] = []
        self.misfits = 0
        self.forbid_extras = False
        self.rework = 1
        self.unions: dict[tuple[int, int], tuple[Any, Any, Fit]] = {}

    @property
    def fits(self) -> bool:
        return not self.faults and not self.misfits

    def repair(self, trail: Trail, text: str) -> None:
        if len(self.repairs) <= MAX_NOTES:
            self.repairs.append(note(_steps(trail), text))

    def fault(self, trail: Trail, rule: str, value: Any) -> None:
        if len(self.faults) <= MAX_NOTES:
            self.faults.append(problem(_steps(trail), rule, value))

    def trial(self) -> "Fit":
        """A fresh record within the same pass, which counts only if it is adopted."""
        trial = Fit(self.null_is_absent)
        trial.unions = self.unions
        return trial

    def adopt(self, trial: "Fit") -> None:
        self.repairs += trial.repairs[: MAX_NOTES + 1]
        self.faults += trial.faults[: MAX_NOTES + 1]
        self.misfits += trial.misfits
        self.forbid_extras |= trial.forbid_extras
        self.rework = max(self.rework, trial.rework)


def _steps(trail: Trail) -> list[str | int]:
    steps = []
    while trail[0] is not None:
        steps.append(trail[1])
        trail = trail[0]
    return steps[::-1]
