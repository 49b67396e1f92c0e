"""What it costs to stay in service: a year's backfill, a night after that year, an idle `up`, and the overview."""

import time
from datetime import date, timedelta
from functools import partial

import httpx

from benchmarks.measuring import best_of, compare, resident, scratch
from tests.support import Cli, Plant, drop, up


def deliver(plant, inbox):
    day = date(2025, 1, 1) + timedelta(len(list(inbox.glob("*"))))
    return drop(plant.night(), inbox / f"date={day}" / "part-0.csv")


def one_more_night(cli, plant, inbox):
    deliver(plant, inbox)
    return best_of(lambda: cli.json("nightly", "plant"), 1)


def backfill(cli, plant, inbox, nights):
    """The seconds for each night, and those of a lone run on one, which is timed before and after."""
    for _ in range(nights):
        partition = deliver(plant, inbox)
    assert cli("add", "plant", inbox).returncode == 0
    before, handled = best_of(lambda: cli.json("run", partition)), []
    seconds = best_of(lambda: handled.extend(cli.json("nightly", "plant")), 1)
    assert len(handled) == nights
    return seconds / nights, min(before, best_of(lambda: cli.json("run", partition)))


def main():
    with scratch() as folder:
        sites = [(Cli(folder / name), Plant(), folder / f"{name}-inbox") for name in ("young", "old")]
        backfill(*sites[0], nights=1)
        each, lone = backfill(*sites[1], nights=365)
        compare("each night of a year's backfill", each, "a lone run", lone)
        young, old = zip(*([one_more_night(*site) for site in sites] for _ in range(3)), strict=True)
        compare("nights 366 to 368", min(old), "nights 2 to 4", min(young))

        cli = sites[1][0]
        print(f"status --html of that year: {best_of(lambda: cli('status', '--html', 'overview.html')):.2f} s")
        with up(cli) as (urls, password, _):
            time.sleep(30)
            print(f"up, idle: {resident(cli.processes()) / 1e9:.2f} GB resident in {len(cli.processes())} processes")
            page = partial(httpx.get, urls["overview"], auth=("eigenline", password))
            print(f"the overview of that year: {best_of(lambda: page().raise_for_status()):.2f} s")
