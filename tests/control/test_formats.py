"""Files as release 0.1.0 wrote them. They must keep their meaning, so never edit these texts."""

import pytest

import esmon
from esmon.control.mailbox import Mail, Mailbox
from esmon.control.messages import Card, Entry, Receipt, Request

ATTEMPT, REASON = "8e16e2915c92397b", "no improvement in 3 evaluations"
FILES = {
    "STOP": (
        '{"format": 1, "attempt": "8e16e2915c92397b", "automatic": true, '
        '"reason": "no improvement in 3 evaluations", "metric": "val/loss", "best_step": 100, '
        '"best_value": 0.25, "stop_step": 400, "target": 0.2475}\n'
    ),
    ".esmon/job.json": (
        '{"format": 1, "attempt": "8e16e2915c92397b", "started": 1700000000.5, "heartbeat": 3, '
        '"heartbeat_seconds": 1.0, "host": "node7", "pid": 4242, "slurm_job": "77", "metric": "val/loss", '
        '"mode": "min", "planned_steps": 900, "patience_from": 50, "stopping": true, "cuts": [[210, 0.5]]}\n'
    ),
    ".esmon/lr_scale": '{"format": 1, "attempt": "8e16e2915c92397b", "scale": 0.25, "step": 300}\n',
    ".esmon/receipt.json": (
        '{"format": 1, "attempt": "8e16e2915c92397b", "state": "stopped", '
        '"reason": "no improvement in 3 evaluations", "last_step": 410, "metric": "val/loss", '
        '"restored_step": 100, "restored_value": 0.25, "revalidated_value": 0.25, "restore_matched": true, '
        '"checkpoint": "best.pt", "test": {"test/loss": 0.3, "test/auc": null}}\n'
    ),
    ".esmon/journal.jsonl": (
        '{"format": 1, "event": "started", "time": 1700000000.5, "who": "node7:4242", '
        '"attempt": "8e16e2915c92397b", "step": null, "rule": null, "evidence": null, "scale": null}\n'
        '{"format": 1, "event": "cut", "time": 1700000060.5, "who": "login:99", '
        '"attempt": "8e16e2915c92397b", "step": 200, "rule": "patience 3, \\u03b4 1%", '
        '"evidence": "no improvement in 3 evaluations", "scale": 0.5}\n'
    ),
}


@pytest.fixture
def run(tmp_path):
    (tmp_path / ".esmon").mkdir()
    for name, text in FILES.items():
        (tmp_path / name).write_text(text)
    return tmp_path


def test_a_monitor_reads_every_field(run):
    judged = {"attempt": ATTEMPT, "metric": "val/loss"}
    process = {"started": 1700000000.5, "host": "node7", "pid": 4242, "slurm_job": "77"}
    plan = {"mode": "min", "planned_steps": 900, "patience_from": 50, "cuts": ((210, 0.5),)}
    advice = {"best_step": 100, "best_value": 0.25, "stop_step": 400, "target": 0.2475}
    restore = {"restored_step": 100, "restored_value": 0.25, "revalidated_value": 0.25}
    result = {"restore_matched": True, "checkpoint": "best.pt", "test": {"test/loss": 0.3, "test/auc": None}}
    assert Mailbox(run).read() == Mail(
        card=Card(heartbeat=3, heartbeat_seconds=1, stopping=True, **judged, **process, **plan),
        request=Request(automatic=True, reason=REASON, **judged, **advice),
        receipt=Receipt(state="stopped", reason=REASON, last_step=410, **judged, **restore, **result),
        journal=(
            Entry("started", 1700000000.5, "node7:4242", ATTEMPT),
            Entry("cut", 1700000060.5, "login:99", ATTEMPT, 200, "patience 3, δ 1%", REASON, 0.5),
        ),
        lr_scale=0.25,
    )


def test_a_requeued_job_takes_up_the_attempt_the_cuts_and_the_request(run):
    (run / ".esmon/receipt.json").unlink()
    with esmon.Job(run, resume=True, step=400) as job:
        assert (job.card.attempt, job.card.patience_from, job.applied_scale) == (ATTEMPT, 50, 0.5)
        assert (job.lr_scale(), job.should_stop(), job.request.reason) == (0.25, True, REASON)
