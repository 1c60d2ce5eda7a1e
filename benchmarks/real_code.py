"""Checks real code, and shows time, memory and the difference from the triaged findings.

    python -m benchmarks.real_code [PACKAGE or FOLDER ...] [--record]

Errors and warnings are triaged in benchmarks/triaged/NAME.tsv. `--record` adds new ones there with
the verdict `unread`, to be replaced by `true` or `false` after reading the code. The exit status is
1 while anything differs or is unread.
"""

import argparse
import csv
import json
import sys
from collections import Counter
from pathlib import Path

from benchmarks.downloads import PACKAGES, folder_of
from benchmarks.measure import TORCHLINT, count_lines, measure

TRIAGED = Path(__file__).parent / "triaged"

Place = tuple[str, str]


def read_verdicts(name: str) -> dict[Place, str]:
    path = TRIAGED / f"{name}.tsv"
    if not path.exists():
        return {}
    with path.open(newline="") as file:
        return {(place, code): verdict for verdict, code, place in csv.reader(file, "excel-tab")}


def write_verdicts(name: str, verdicts: dict[Place, str]) -> None:
    path = TRIAGED / f"{name}.tsv"
    path.unlink(missing_ok=True)
    if verdicts:
        TRIAGED.mkdir(exist_ok=True)
        with path.open("w", newline="") as file:
            rows = ((verdict, code, place) for (place, code), verdict in sorted(verdicts.items()))
            csv.writer(file, "excel-tab", lineterminator="\n").writerows(rows)


def check(target: str, jobs: int, record: bool) -> bool:
    folder = folder_of(target)
    options = ["--isolated", "--no-cache", "--output-format=json", f"--jobs={jobs}"]
    run = measure([*TORCHLINT, "check", *options, "."], folder)
    if run.status not in (0, 1):
        print(f"{folder.name}: exit status {run.status}\n{run.errors}")
        return False
    findings = json.loads(run.output)
    found = {}
    for finding in findings:
        if finding["severity"] != "hint":
            cell = "" if finding["cell"] is None else f":cell {finding['cell']}"
            name = (folder / finding["filename"]).relative_to(folder).as_posix()
            place = f"{name}{cell}:{finding['location']['row']}"
            found[place, finding["code"]] = finding["message"]
    known = read_verdicts(folder.name)
    verdicts = {key: known.get(key, "unread") for key in found}
    lines = count_lines(folder)
    print(
        f"{folder.name}: {lines:,} lines, {run.cpu_seconds:.1f} CPU s, {run.wall_seconds:.1f} s, "
        f"{lines / run.cpu_seconds:,.0f} lines/CPU s, {run.peak_megabytes:.0f} MB, "
        f"{dict(Counter(verdicts.values()))}, "
        f"{sum(finding['severity'] == 'hint' for finding in findings)} hints"
    )
    unread = [key for key, verdict in verdicts.items() if verdict == "unread"]
    gone = sorted(known.keys() - found.keys())
    for place, code in unread:
        print(f"  + {place}: {code}: {found[place, code]}")
    for place, code in gone:
        print(f"  - {place}: {code} (was {known[place, code]})")
    if record:
        write_verdicts(folder.name, verdicts)
    return not unread and not gone


def main() -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("targets", nargs="*", default=list(PACKAGES))
    parser.add_argument("--jobs", type=int, default=1)
    parser.add_argument("--record", action="store_true")
    args = parser.parse_args()
    results = [check(target, args.jobs, args.record) for target in args.targets]
    return 0 if all(results) else 1


if __name__ == "__main__":
    sys.exit(main())
