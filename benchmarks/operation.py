"""What it costs to stay in service: the memory of an idle `up`, and a night after a year of them."""

import time

from benchmarks.measuring import best_of, compare, resident, scratch
from tests.support import Cli, Plant, drop, free_port


def one_more_night(cli, plant, inbox):
    number = len(list(inbox.iterdir()))
    drop(plant.night(), inbox / f"{number}.csv", 1000 - number)
    return best_of(lambda: cli.json("nightly", "plant"), 1)


def main():
    with scratch() as folder:
        sites = {}
        for name, nights in (("young", 1), ("old", 364)):
            cli, plant, inbox = sites[name] = Cli(folder / name), Plant(), folder / f"{name}-inbox"
            for number in range(nights):
                drop(plant.night(), inbox / f"{number}.csv", 1000 - number)
            assert cli("add", "plant", inbox).returncode == 0
            assert len(cli.json("nightly", "plant")) == nights
        young, old = zip(*([one_more_night(*site) for site in sites.values()] for _ in range(3)), strict=True)
        compare("nights 365 to 367", min(old), "nights 2 to 4", min(young))

        up = cli.start("up", "--prefect-port", free_port(), "--mlflow-port", free_port())
        try:
            assert any("Eigenline is up" in line for line in up.stdout)
            time.sleep(30)
            print(f"up, idle: {resident(cli.processes()) / 1e9:.2f} GB resident in {len(cli.processes())} processes")
        finally:
            up.terminate()
            up.wait()
