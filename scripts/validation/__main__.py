import argparse
import sys

from validation import (
    accuracy,
    asv_gate,
    check_score,
    cost,
    counts,
    explain,
    forecasts,
    gate,
    instructions,
    law,
    one_judge,
    quick_precision,
    realism,
    sandbox_cost,
    scaling,
    scan,
    simulation,
    watch_overhead,
)
from validation.steps import Allowance, PausedError

EXPERIMENTS = {
    "timeit": accuracy.against_timeit,
    "intervals": accuracy.interval_coverage,
    "plain": realism.against_a_plain_program,
    "precision": accuracy.precision_per_minute,
    "quick-commands": cost.quick_commands,
    "quick-precision": quick_precision.quick_run,
    "quick-compare": quick_precision.quick_comparison,
    "asv-run": asv_gate.whole_release,
    "report": scaling.report_at_ten_times,
    "law": law.left_out_workloads,
    "keras": gate.keras_upgrade,
    "injected": gate.injected_slowdowns,
    "smallest": gate.smallest_slowdown,
    "identical": gate.identical_installs,
    "identical-loaded": gate.identical_beside_tensorflow,
    "identical-pass": gate.identical_installs_pass,
    "simulated": simulation.whole_catalogue,
    "asv-injected": asv_gate.injected_slowdown,
    "sandbox": sandbox_cost.against_in_place,
    "check": check_score.corpus_score,
    "check-reports": check_score.reports_score,
    "one-judge": one_judge.no_contradictions,
    "forecast": forecasts.against_the_catalogue,
    "forecast-applications": forecasts.against_applications,
    "forecast-fixed": forecasts.against_fixed_versions,
    "forecast-resnet": forecasts.resnet,
    "scan": scan.patches,
    "scan-kinds": scan.further_kinds,
    "scan-observing": scan.observing,
    "watch": watch_overhead.overhead,
    "watch-speed": watch_overhead.machine_speed,
    "counts": counts.speed_and_repeats,
    "counts-caught": counts.share_caught,
    "instructions-speed": instructions.one_function,
    "instructions-identical": instructions.identical_installs,
    "instructions-injected": instructions.added_work,
    "instructions-caught": instructions.share_caught,
    "explain-injected": explain.injected_causes,
}

parser = argparse.ArgumentParser(
    prog="scripts/validate",
    description="Finished steps are kept in .validation/, so a second run does only the rest.",
)
parser.add_argument("experiments", nargs="*", help=f"default: all of {', '.join(EXPERIMENTS)}")
parser.add_argument("--steps", type=int, default=Allowance.steps, help="measure at most this many")
arguments = parser.parse_args()
names, Allowance.steps = arguments.experiments or list(EXPERIMENTS), arguments.steps
if unknown := set(names) - set(EXPERIMENTS):
    parser.error(f"unknown experiment {unknown.pop()}; choose from {', '.join(EXPERIMENTS)}")
missed = False
for name in names:
    try:
        for goal, found, met in EXPERIMENTS[name]():
            missed |= not met
            print(f"{'met   ' if met else 'MISSED'} {goal}: {found}", flush=True)
    except PausedError as step:
        sys.exit(f"Paused before {step}. The same command goes on from there.")
sys.exit(missed)
