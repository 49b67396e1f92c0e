"""What each feature adds to a plain run, through the command and through `analyze`, at two sizes."""

from benchmarks.measuring import best_of, command, ours, scratch
from benchmarks.tables import write
from eigenline import analyze
from tests.support import Cli

COLUMNS = 40


def cases(folder):
    """For each feature, how its table differs and its settings."""
    lines = (f"x{number},pillar {number // 8}\n" for number in range(COLUMNS))
    (index := folder / "index.csv").write_text("indicator,pillar\n" + "".join(lines))
    return {
        "plain": ({}, {}),
        "categories": ({"categories": 10}, {"categories": "all"}),
        "gaps": ({"gaps": 0.05}, {}),
        "weights": ({"beside": ["weight"]}, {"weight": "weight"}),
        "index": ({}, {"index": str(index)}),
        "segments": ({}, {"segments": "auto"}),
    }


def measure(cli, path, settings):
    def in_python():
        result = analyze(path, **settings)
        return result.summary, result.scores

    options = [part for name, value in settings.items() for part in (f"--{name}", value)]
    return *ours(cli, path, *options), best_of(in_python, 1)


def main(sizes=(30_000, 300_000)):
    with scratch() as folder:
        cli, path = Cli(folder / "home"), folder / "table.parquet"
        measure(cli, write(path, 100, COLUMNS), {})  # which creates the home, and imports
        for rows in sizes:
            found = {}
            for name, (kinds, settings) in cases(folder).items():
                seconds, peak, inside = found[name] = measure(
                    cli, write(path, rows, COLUMNS, factors=5, **kinds), settings
                )
                print(
                    f"{rows:,} x {COLUMNS}, {name}: run {seconds:.1f} s ({seconds / found['plain'][0]:.2f} of plain), "
                    f"peak {peak / 1e9:.2f} GB; analyze {inside:.2f} s ({inside / found['plain'][2]:.2f} of plain)"
                )
            seconds, peak = command(
                cli, "replay", write(path, rows, COLUMNS, factors=5, beside=["time"]), "--time", "time"
            )
            print(
                f"{rows:,} x {COLUMNS}, replay of 30 nights: {seconds:.1f} s "
                f"({seconds / found['plain'][0]:.2f} of a plain run), peak {peak / 1e9:.2f} GB"
            )
