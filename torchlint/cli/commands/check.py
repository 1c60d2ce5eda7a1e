"""`torchlint check`."""

import argparse

from torchlint.analysis.project import Project
from torchlint.engine.check import check_file
from torchlint.engine.discovery import discover
from torchlint.engine.files import shown
from torchlint.engine.settings import Resolver


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("paths", nargs="*", default=["."])


def run(args: argparse.Namespace) -> int:
    resolver, project, status = Resolver(), Project(), 0
    for path in discover(args.paths, resolver).files:
        for found in check_file(project, project.load(path), resolver.for_path(path)).findings:
            start = found.span.start
            print(f"{shown(path)}:{start.row}:{start.column}: {found.code} {found.message}")
            status = 1
    return status
