import re
import subprocess
from pathlib import Path

from jobs import mail_of, wait_for

MANUAL = Path(__file__).parents[2] / "docs/stopping.md"


def test_the_manuals_shell_script_is_stopped_and_leaves_a_receipt(tmp_path, esmon, audit):
    [script] = re.findall(r"```sh\n(.*?)```", MANUAL.read_text(), re.S)
    (trainer := tmp_path / "train-one-epoch").write_text('#!/bin/sh\nsleep 0.1\necho "$1.5"\n')
    trainer.chmod(0o755)
    (run := tmp_path / "runs/a").mkdir(parents=True)
    (run / "STOP").touch()  # stale
    with subprocess.Popen(["sh", "-c", script], cwd=tmp_path) as job:
        wait_for(lambda: (log := run / "metrics.csv").exists() and "2,2.5" in log.read_text())
        assert esmon("stop", run)[0] == 0
        assert job.wait(120) == 0
    mail, [audited] = mail_of(run), audit(run)["runs"]
    assert (mail.receipt.state, mail.request, mail.problems) == ("stopped", None, ())
    assert (audited["metric"], audited["evaluations"]) == ("val_loss", mail.receipt.last_step)
