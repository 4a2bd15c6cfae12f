"""What the guards find, and whether it stops the run."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass

from replen_actors.errors import InputError


@dataclass(frozen=True)
class Finding:
    """Something about the input that looks like an accident."""

    message: str
    """It says what is odd, and what to do about it."""
    stops: bool = False
    """Whether it would change the orders materially. Otherwise it is a warning."""
    key: str = ""
    """It names a state that lasts, such as a gap in the ledger. Once accepted, that does not stop the next night."""


class DoubtfulInput(InputError):
    """The input looks like an accident. A person can accept it, and run again."""


def refuse_unless_accepted(findings: Iterable[Finding], accepted: Collection[str], how_to_accept: str) -> None:
    if stops := [each.message for each in findings if each.stops and each.key not in accepted]:
        raise DoubtfulInput(
            "\n".join([*stops, f"Nothing was changed. If this is meant, run again with {how_to_accept}."])
        )


def listed(names: list[str], most: int = 5) -> str:
    return ", ".join(names[:most]) + (f" and {len(names) - most:,} more" if len(names) > most else "")
