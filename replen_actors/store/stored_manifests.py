"""A manifest as the state database keeps it: JSON that says which version of the form it has.

Its first value is a checksum of the text that follows. Manifests of store format 1 have none.

Values are stored by name. A name that a stored manifest lacks takes its default, and one that is no longer known is
passed over, so a field with a default can be added to any of the classes. Any other change needs a new `FORM`, and a
step in `from_json` that brings the earlier forms up to it.
"""

import json
from functools import cache
from typing import Any

from pydantic import TypeAdapter
from xxhash import xxh3_64_hexdigest

from replen_actors.base.arrays import EPOCH
from replen_actors.errors import DamagedState, InputError
from replen_actors.planning.rules import Rules
from replen_actors.settings.calculation import CalculationSettings
from replen_actors.store.manifest import Manifest

FORM = 1
"""A manifest that names no form has the first."""
_MANIFEST = TypeAdapter(Manifest)


def to_json(manifest: Manifest) -> str:
    fields = _MANIFEST.dump_python(manifest, mode="json", by_alias=True)
    rest = json.dumps({"form": FORM, **fields}, separators=(",", ":")).removeprefix("{")
    return f'{{"checksum":"{xxh3_64_hexdigest(rest.encode())}",{rest}'


def from_json(text: str) -> Manifest:
    first, _, rest = text.partition(",")
    if first.startswith('{"checksum"') and xxh3_64_hexdigest(rest.encode()) not in first:
        raise DamagedState("a table's list of files has changed since it was written")
    stored = json.loads(text)
    if stored.get("form", 1) > FORM:
        raise InputError("The store's tables were written by a later Replen. Upgrade Replen to use them.")
    for basis in stored.get("bases", ()):
        basis["rules"] = _completed(basis["rules"])
    return _MANIFEST.validate_python(stored)


def _completed(rules: dict[str, Any]) -> dict[str, Any]:
    """A setting that did not exist when the rules were stored has the value that it has when nobody sets it."""
    unset = _unset_rules()
    by_name = {name: unset[name] | rules.get(name, {}) for name in ("defaults", "windows")}
    return unset | rules | by_name


@cache
def _unset_rules() -> dict[str, Any]:
    return vars(Rules.resolve(CalculationSettings(), EPOCH, {}))
