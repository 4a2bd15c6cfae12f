"""`replen backtest` as a user runs it."""

from tests.support.trading import LAST_DAY, traded_chain, write_input

OPTIONS = ("--from", "2026-07-15", "--set", "lead_time_days=2", "order_weekdays=Mon Thu")


def test_it_runs_in_a_folder_with_nothing_but_input(folder):
    write_input(folder.path, traded_chain()[0])
    done = folder.replen("backtest", *OPTIONS, "--to-file", folder.path / "report.html")
    assert done.stdout.startswith(f"Back-test of 18 SKUs from 2026-07-15 to {LAST_DAY}\n")
    assert done.stdout.split("\n\n")[-1].startswith("The real orders lost about")
    assert "backtest: replaying" in done.stderr and "<svg" in (folder.path / "report.html").read_text()


def test_it_runs_through_the_service(served):
    write_input(served.path, traded_chain()[0])
    report = served.json("backtest", *OPTIONS, "--items", "I0..I2", "--locations", "S1|S2", "--workers", 2)
    assert (report["skus"], report["days"], len(report["policies"])) == (6, 14, 6)
    assert served.json("status", report["run_id"])["summary"]["backtest"]["policies"] == report["policies"]
    assert "No item in the input matches" in served.replen("backtest", "--items", "NONE", status=2).stderr
