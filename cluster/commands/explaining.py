"""`replen explain`. With the service up it imports no heavy library."""

import json
from argparse import Namespace

from cluster.client import Client
from replen_actors.explanations.text import as_text


def explain(args: Namespace) -> None:
    if client := Client.of(args.folder):
        explanation = client.explain(args.item, args.location, args.variant)
    else:
        from replen_actors.explanations.explanation import explain_in
        from replen_actors.settings.folder import Folder

        explanation = explain_in(Folder.without_secrets(args.folder), args.item, args.location, args.variant)
    print(json.dumps(explanation, indent=2) if args.json else as_text(explanation))
