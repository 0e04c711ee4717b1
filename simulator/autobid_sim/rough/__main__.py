"""Pace through rough markets drawn from seeds, and say which keep their limits."""

import argparse
import ast
import json
import sys
from collections import Counter
from dataclasses import asdict
from typing import Any

import polars as pl

from autobid.errors import InputError
from autobid_sim.rough.case import Case
from autobid_sim.rough.draw import draw_case
from autobid_sim.rough.judge import Judgement, judge
from autobid_sim.rough.limits import Excuse
from autobid_sim.rough.sweep import REFERENCE, record, shrink, sweep
from autobid_sim.strategies import OURS, PEERS

_WIDE = 200  # characters, for a trace's reasons and alerts


def main() -> None:
    parser = _parser()
    arguments = parser.parse_args()
    try:
        if arguments.case:
            for strategy in arguments.strategy:
                _show_case(arguments.case, strategy, arguments.trace)
        else:
            _show_sweeps(arguments)
    except InputError as error:
        parser.error(str(error))


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser("python -m autobid_sim.rough", description=__doc__)
    add = parser.add_argument
    names = ", ".join([OURS, *PEERS, REFERENCE])
    add("--seeds", type=_seeds, default="0:100", metavar="A:B", help="B is left out")
    add("--strategy", nargs="+", default=[OURS], help=f"{names} or module:Class")
    add("--jobs", type=_positive, default=1, help="how many processes")
    add("--json", action="store_true", help="print every case's result as JSON")
    add("--shrink", type=int, default=1, metavar="N", help="shrink N failing cases")
    add("--case", type=_case, help="run only this: a seed, or a printed 'Case(...)'")
    add("--trace", type=int, metavar="CAMPAIGN", help="with --case: print every tick")
    return parser


def _positive(text: str) -> int:
    if not text.isdigit() or not int(text):
        raise argparse.ArgumentTypeError(f"{text!r} is not a whole number above 0")
    return int(text)


def _seeds(text: str) -> range:
    first, _, end = text.partition(":")
    if not (first.isdigit() and end.isdigit() and int(first) < int(end)):
        raise argparse.ArgumentTypeError(f"{text!r} is not a range such as 0:100")
    return range(int(first), int(end))


def _case(text: str) -> Case:
    if text.isdigit():
        return draw_case(int(text))
    try:
        call = ast.parse(text.strip(), mode="eval").body
        if not isinstance(call, ast.Call) or call.args:
            raise ValueError("write it as Case(name=value, ...)")
        return Case(**{str(k.arg): ast.literal_eval(k.value) for k in call.keywords})
    except (SyntaxError, TypeError, ValueError, InputError) as error:
        raise argparse.ArgumentTypeError(f"{text!r} is not a case: {error}") from error


def _show_case(case: Case, strategy: str, campaign: int | None) -> None:
    if campaign is not None and not 0 <= campaign < case.campaigns:
        raise InputError(f"--trace takes a campaign from 0 to {case.campaigns - 1}.")
    recording = record(case, strategy)
    if campaign is not None:
        with pl.Config(
            tbl_rows=-1,
            tbl_width_chars=_WIDE,
            fmt_str_lengths=_WIDE,
            float_precision=3,
            tbl_formatting="NOTHING",
        ):
            print(recording.trace(campaign))
    print(f"{strategy}: {judge(recording, needs_alert=strategy == OURS)}")


def _show_sweeps(arguments: argparse.Namespace) -> None:
    cases = [draw_case(seed) for seed in arguments.seeds]
    results = {}
    for strategy in arguments.strategy:
        verdicts = sweep(cases, strategy, arguments.jobs)
        if arguments.json:
            results[strategy] = _as_json(verdicts)
        else:
            _print_classes(strategy, verdicts)
            _print_failures(strategy, verdicts, arguments.shrink)
    if arguments.json:
        json.dump(results, sys.stdout, indent=1)


def _classes(verdicts: list[Judgement]) -> dict[str, dict[str, int]]:
    """A case may have several excuses, and counts under each."""
    in_time = [verdict for verdict in verdicts if verdict.in_time]
    members = {
        "feedback in time": in_time,
        "  every limit applies": [v for v in in_time if not v.excuses],
    }
    for excuse in Excuse:
        members[f"  {excuse}"] = [v for v in in_time if excuse in v.excuses]
    members["feedback too late"] = [v for v in verdicts if not v.in_time]
    return {name: _counts(of_class) for name, of_class in members.items()}


def _counts(verdicts: list[Judgement]) -> dict[str, int]:
    return {
        "cases": len(verdicts),
        "hold": sum(verdict.holds for verdict in verdicts),
        "over_110": sum(verdict.burned for verdict in verdicts),
    }


def _as_json(verdicts: list[Judgement]) -> dict[str, Any]:
    classes = {name.strip(): counts for name, counts in _classes(verdicts).items()}
    cases = [asdict(verdict) | {"case": repr(verdict.case)} for verdict in verdicts]
    return {"classes": classes, "cases": cases}


def _print_classes(strategy: str, verdicts: list[Judgement]) -> None:
    print(f"\n{strategy:24}{'cases':>7}{'hold':>7}{'share':>8}{'over 110%':>11}")
    for name, counts in _classes(verdicts).items():
        cases, hold, burned = counts.values()
        share = f"{hold / cases:.1%}" if cases else "-"
        print(f"{name:24}{cases:7}{hold:7}{share:>8}{burned:11}")


def _print_failures(strategy: str, verdicts: list[Judgement], shrunk: int) -> None:
    failed = [verdict for verdict in verdicts if not verdict.holds]
    missed: Counter[str] = Counter()
    for verdict in failed:
        missed.update({miss.limit for miss in verdict.misses})
    if failed:
        print("Limits missed:", ", ".join(f"{k} {n}" for k, n in missed.most_common()))
        print("Failing seeds:", *(verdict.case.seed for verdict in failed))
    burned = [v for v in verdicts if v.burned and v.in_time]
    if burned:
        seeds = [f"{v.case.seed} ({v.most_delivered:.0%})" for v in burned]
        print("Over 110% with feedback in time:", ", ".join(seeds))
    failed.sort(key=lambda verdict: (not verdict.in_time, not verdict.burned))
    for verdict in failed[:shrunk]:
        print(shrink(verdict, strategy), flush=True)


if __name__ == "__main__":
    main()
