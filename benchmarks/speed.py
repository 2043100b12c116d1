"""Shapecall beside its peers: one run, one stand-in, every answer checked.

uv run --with-requirements benchmarks/requirements.txt benchmarks/speed.py
"""

import argparse
import subprocess
import sys
from pathlib import Path

import standin
from workload import TURNS, WIRES

OURS, FLOOR = "Shapecall", "Floor"
CONTENDERS = {
    OURS: ("ours", ["default"]),
    "Vendor SDK": ("sdk", ["default"]),
    "instructor": ("with_instructor", ["schema", "tool"]),
    "pydantic-ai": ("with_pydantic_ai", ["schema", "tool"]),
    FLOOR: ("floor", ["default"]),
}
JOBS = {
    "typed": ("One typed call", "invoice"),
    "start": ("Start to first value", "invoice"),
    "concurrent": ("A call, 500 in flight", "slow"),
    "loop": (f"Tool loop, {TURNS} turns", f"loop-{TURNS}"),
    "stream": ("Stream of 600 items", "order-600"),
}
# Start-up varies most, and quick jobs are cheap to repeat.
ROUNDS = {"start": 5, "typed": 3, "loop": 3}


def trial(module, variant, job, wire, url):
    command = [
        sys.executable,
        Path(__file__).with_name("trial.py"),
        module,
        variant,
        job,
        wire,
        url,
    ]
    done = subprocess.run(command, capture_output=True, text=True, timeout=600)
    if done.returncode:
        print(f"{module} {variant} {job} {wire} failed: {done.stderr[-300:]}", file=sys.stderr)
        if module == "ours":
            sys.exit(1)
    return tuple(map(float, done.stdout.split()))


def measure(origin, wire, job):
    """Each contender's best CPU and wall seconds, over its variants and a few rounds."""
    url, best = standin.url(origin, wire, JOBS[job][1]), {}
    for _ in range(ROUNDS.get(job, 1)):
        for name, (module, variants) in CONTENDERS.items():
            for variant in variants:
                if spent := trial(module, variant, job, wire, url):
                    best[name] = min(best.get(name, spent), spent)
    return best


def milliseconds(seconds):
    return f"{seconds * 1000:,.{2 if seconds < 0.01 else 0}f} ms"


def lead(best):
    return min(cpu for name, (cpu, _) in best.items() if name not in (OURS, FLOOR)) / best[OURS][0]


def row(job, best):
    def cell(cpu, wall):
        return milliseconds(cpu) + (f" ({1 / wall:,.0f}/s)" if job == "concurrent" else "")

    cells = [cell(*best[name]) if name in best else "" for name in CONTENDERS]
    return f"| {JOBS[job][0]} | {' | '.join(cells)} | {lead(best):.1f}x |"


def draw(results, path):
    from matplotlib.figure import Figure

    names = [name for name in CONTENDERS if name != FLOOR]
    figure = Figure(figsize=(12, 2.1), layout="constrained")
    panels = figure.subplots(1, len(results), sharey=True, squeeze=False)[0]
    for axes, (job, best) in zip(panels, results.items(), strict=True):
        seconds = [best.get(name, (0,))[0] for name in names]
        bars = axes.barh(names, seconds, color=["#1f6feb"] + ["#afb8c1"] * (len(names) - 1))
        axes.bar_label(bars, [milliseconds(s) if s else "none" for s in seconds], padding=3)
        axes.set(xticks=[], xlim=(0, max(seconds) * 1.6), title=JOBS[job][0])
        axes.spines[["top", "right", "bottom"]].set_visible(False)
    panels[0].invert_yaxis()
    figure.supxlabel("Client CPU time; less is better", fontsize=10)
    figure.savefig(path, dpi=110)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--wire", choices=WIRES, action="append")
    parser.add_argument("--job", choices=JOBS, action="append")
    parser.add_argument("--chart", help="draw the first wire's figures to this image")
    arguments = parser.parse_args()
    with standin.running() as origin:
        for index, wire in enumerate(arguments.wire or WIRES):
            print(f"\n| {wire} | {' | '.join(CONTENDERS)} | Lead |")
            print("|---" * (len(CONTENDERS) + 2) + "|")
            results = {}
            for job in arguments.job or JOBS:
                results[job] = measure(origin, wire, job)
                print(row(job, results[job]), flush=True)
            if "stream" in results:
                url = standin.url(origin, wire, "order-6000")
                growth = (
                    trial("ours", "default", "stream", wire, url)[0] / results["stream"][OURS][0]
                )
                print(f"\nA stream ten times as long costs Shapecall {growth:.1f} times as much.")
            if arguments.chart and not index:
                draw(results, arguments.chart)


if __name__ == "__main__":
    main()
