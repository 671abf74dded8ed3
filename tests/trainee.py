"""A training job that starts fast and is steered by files: python trainee.py LOGDIR SWITCHES [OPTION...]

Its "weights" are its step. It improves at every step, unless a file in SWITCHES says otherwise:
`flat`, it does not improve; `deaf`, it does not look for a request; `lag`, it keeps new rows to itself;
`slow`, it does not finish winding up; `end`, it ends. Options: `resume`, `cuts`, and `bare` for no esmon.Job.
"""

import sys
import time
from contextlib import nullcontext
from pathlib import Path

import esmon

logdir, switches, options = Path(sys.argv[1]), Path(sys.argv[2]), sys.argv[3:]
log, best_file, resume = logdir / "log.csv", switches / "best", "resume" in options


def on(switch):
    return (switches / switch).exists()


def replace(path, text):
    path.with_suffix(".new").write_text(text)
    path.with_suffix(".new").replace(path)


step = int(log.read_text().splitlines()[-1].split(",")[0]) if resume else 0
best, rows = int(best_file.read_text()) if resume else 0, []
card = {"step": step, "metric": "val_loss", "mode": "min"}
with nullcontext() if "bare" in options else esmon.Job(logdir, resume, **card) as job:
    logdir.mkdir(parents=True, exist_ok=True)
    if not resume:
        log.write_text("step,val_loss\n")
    while not on("end"):
        step += 1
        if not on("flat") or not best:
            best = step
            replace(best_file, str(best))
            if job:
                job.improved(step)
        rows.append(f"{step},{1 / step if best == step else 2}\n")
        if not on("lag"):
            with log.open("a") as file:
                file.writelines(rows)
            rows.clear()
        if job and "cuts" in options:
            job.lr_scale(step)
        if job and not on("deaf") and job.should_stop(step):
            break
        time.sleep(0.03)
    while on("slow"):
        time.sleep(0.01)
    if job:
        job.restored(best, 1 / best)
