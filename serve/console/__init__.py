"""The web console: pages rendered on the server, under /console.

A page is a module with a `router` whose paths leave out /console, and a template that extends base.html:

    @router.get("/things")
    def things(request: Request, service: TheService, since: Annotated[date | None, BLANK_IS_NONE] = None) -> Response:
        return render(request, "things.html", things=...)

The guard has signed the user in and checked a POST's origin by then, and an `InputError` becomes an error page.
`formats.py` has the filters, templates/macros.html (as `ui`) the parts, and static/console.css the classes.
The content security policy allows no `style` attribute and no inline script.
"""

from pathlib import Path

from fastapi import FastAPI
from fastapi.staticfiles import StaticFiles

from serve.console import item, operations, proposals, runs, sign_in, stock_outs
from serve.console.pages import ROOT, STATIC, see


def install(app: FastAPI) -> None:
    for page in (sign_in, runs, operations, stock_outs, proposals, item):
        app.include_router(page.router, prefix=ROOT, include_in_schema=False)
    app.add_api_route("/", lambda: see(""), include_in_schema=False)
    app.mount(STATIC, StaticFiles(directory=Path(__file__).with_name("static")))
