"""What the guards find, and whether it stops the run."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field

from replen_actors.errors import DoubtfulInput


@dataclass(frozen=True)
class Finding:
    """Something about the input that looks like an accident."""

    message: str
    """It says what is odd, and what to do about it."""
    stops: bool = False
    """Whether it would change the orders materially. Otherwise it is a warning."""
    key: str = ""
    """It names a state that lasts, such as a gap in the ledger. Once accepted, that does not stop the next night."""


@dataclass
class Verdicts:
    """Decides for one run which findings stop it, and which are added to its `warnings`."""

    warnings: list[str]
    accepted: Collection[str]
    """The keys of the findings that a person accepted on an earlier night. These are not mentioned again."""
    may_stop: bool
    how_to_accept: str
    lasting: set[str] = field(default_factory=set)
    """The keys that the next night need not stop for, if this one is published."""

    def settle(self, findings: Sequence[Finding]) -> None:
        self.lasting.update(each.key for each in findings if each.stops and each.key)
        new = [each for each in findings if not (each.stops and each.key in self.accepted)]
        stops = [each for each in new if each.stops and self.may_stop]
        self.warnings += [each.message for each in new if each not in stops]
        if stops:
            advice = f"Nothing was changed. If this is meant, run again with {self.how_to_accept}."
            raise DoubtfulInput("\n".join([*(each.message for each in stops), advice]))


def listed(names: list[str], most: int = 5) -> str:
    return ", ".join(names[:most]) + (f" and {len(names) - most:,} more" if len(names) > most else "")
