import subprocess
import sys

import pytest
from jobs import mail_of

SCRIPT = """
import esmon, sys
from esmon.integrations.unwinding import when_unwound

def fit():
    job = esmon.Job(sys.argv[1])
    when_unwound("fit", lambda: job.receipt.state is None, job.close)
    {}

fit()
"""


@pytest.mark.parametrize(
    ("line", "state", "reason"),
    [
        ("raise ValueError('bad batch')", "failed", "ValueError: bad batch"),
        ("raise KeyboardInterrupt", "interrupted", "SIGINT"),
        ("job.close()", "finished", None),
    ],
)
def test_a_script_that_dies_in_training_leaves_the_cause_in_its_receipt(tmp_path, line, state, reason):
    subprocess.run([sys.executable, "-c", SCRIPT.format(line), tmp_path], capture_output=True, timeout=120)
    assert (mail_of(tmp_path).receipt.state, mail_of(tmp_path).receipt.reason) == (state, reason)
