import html
import re

import replen_actors
from cluster.client import Client
from replen_actors.explanations.warm_up import warm_up
from tests.component.test_explain import entry, run, write_shop
from tests.support.console import console


def test_the_pages_and_the_endpoint(tmp_path):
    warm_up()
    write_shop(tmp_path, [entry("B", 5, -3), entry("B", 2, 8), entry("Straße-1", 5, 1), entry("<I>&", 900, 1, "<S>")])
    (tmp_path / "store").mkdir()
    with console(tmp_path) as served:

        def page(status=200, **query):
            answer = served.client.get("/console/item", params=query)
            assert answer.status_code == status
            assert "<I>" not in answer.text and "<b>" not in answer.text
            return answer.text

        assert "Which item?" in page()
        assert "Nothing has been calculated yet" in page(item="B")
        assert "Nothing has been calculated yet" in page(item="B", location="S1")
        run(tmp_path)
        (tmp_path / "replen.toml").write_text("broken")

        assert "Tea &lt;b&gt;" in page(item="0042")
        assert "Proposal: purchase 36 from V1" in page(item="0042", location="s1")
        assert 'href="/console/item?item=0042"' in page(404, item="42")
        assert "variant=RED" in page(item="SHIRT", location="S1")
        assert "STRAẞE-1" in page(item="straße-1", location="S1")
        assert "Name a location" in page(item="OLD")
        assert "skipped (blocked item)" in page(item="OLD", location="S1")
        assert "sold 3 and had 1 stock-out. Closing stock was between 0 and 8" in page(item="B", location="S1")
        assert "Sales per week" in page(item="B", location="S1", period="year")
        page(422, item="B", location="S1", period="x")
        for item, count in (("B", 2), ("<i>&", 1)):
            links = re.findall(r'<th scope="row"><a href="([^"]+)"', page(item=item))
            assert len(links) == count
            for link in links:
                assert 'role="img"' in served.client.get(f"{html.unescape(link)}&period=all").text

        told = Client(served.url, served.service.config.operator_token).explain("<i>&", "<s>", "")
        write_shop(tmp_path)
        assert told == replen_actors.explain("<I>&", "<S>", dir=tmp_path)
        assert told["item_quantities"]["inventory"] == 1
        assert served.api.get("/api/v1/explain?item=%20&location=S1").status_code == 400
        assert served.stranger().get("/api/v1/explain?item=B&location=S1").status_code == 401
