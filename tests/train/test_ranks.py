import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
from jobs import logged
from learning import TRAIN, VALIDATION, curves, measure, model_in, network, run

from esmon.control.mailbox import Mailbox

HERE = Path(__file__).parent


@pytest.fixture(scope="module")
def launched(tmp_path_factory):
    """One launch of ranked.py: its folder, what it printed, and what each rank saw."""
    folder = tmp_path_factory.mktemp("ranks")
    np.savez(folder / "data.npz", x=VALIDATION.tensors[0], y=VALIDATION.tensors[1])
    loopback = ["--rdzv-backend=c10d", "--rdzv-endpoint=127.0.0.1:0", "--local-addr=127.0.0.1"]
    torchrun = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node=2", *loopback]
    variables = {
        "PYTHONPATH": str(HERE.parent),
        "GLOO_SOCKET_IFNAME": "lo0" if sys.platform == "darwin" else "lo",
    }
    command = [*torchrun, HERE / "ranked.py", folder]
    done = subprocess.run(command, env=os.environ | variables, capture_output=True, text=True, timeout=280)
    assert done.returncode == 0, done.stderr
    return folder, done.stdout, [torch.load(folder / f"rank{rank}.pt") for rank in range(2)]


@pytest.mark.parametrize("name", ["stopped", "padded", "uneven", "empty", "cut", "resumed"])
def test_ranks_end_on_one_step_with_the_best_weights_and_their_exact_scores(launched, name):
    folder, _, (first, second) = launched
    saved = model_in(folder / name / "best.pt")
    for rank in (first, second):
        torch.testing.assert_close(rank[name]["weights"], saved.state_dict(), rtol=0, atol=0)
    assert first[name] | {"weights": None} == second[name] | {"weights": None}
    assert first[name]["validation"] == {
        "val/loss": pytest.approx(measure(saved, VALIDATION), rel=1e-5),
        "val/median": pytest.approx(measure(saved, VALIDATION, lambda out, _: out[:, 0].median()), abs=1e-5),
        "val/rows": len(VALIDATION),
    }
    assert Mailbox(folder / name).read().receipt.restore_matched


def test_a_stop_file_ends_both_ranks_past_their_best(launched):
    folder, _, (first, _) = launched
    receipt = Mailbox(folder / "stopped").read().receipt
    assert (receipt.state, receipt.last_step) == ("stopped", first["stopped"]["last_step"])
    assert receipt.restored_step < 50 <= receipt.last_step


def test_a_sampler_that_drops_an_example_still_has_it_scored(launched):
    assert launched[2][1]["padded"]["test"]["test/rows"] == 49


def test_an_epoch_ends_with_the_shortest_stream(launched):
    assert launched[2][0]["uneven"]["last_step"] == 4 * 3


def test_two_ranks_train_as_one_process_with_all_their_data(launched, tmp_path):
    run(tmp_path, network()[::3], train=[TRAIN[:]], epochs=4)
    for tag in ("train/loss", "val/loss", "weights/distance"):
        expected = [(step, pytest.approx(value, rel=1e-4)) for step, value in logged(tmp_path, tag)]
        assert logged(launched[0] / "halves", tag) == expected


def test_a_signal_to_one_rank_saves_both_for_an_exact_resume(launched):
    folder = launched[0]
    assert "interrupted" in [entry.event for entry in Mailbox(folder / "resumed").read().journal]
    assert curves(folder / "resumed") == curves(folder / "padded")


def test_the_rule_cuts_the_rate_and_then_stops_both(launched):
    rates = [rate / 0.05 for _, rate in logged(launched[0] / "cut", "train/lr")]
    assert rates == pytest.approx([1, 1, 0.5, 0.25])


def test_a_used_folder_is_refused_on_both(launched):
    assert ["already holds a run" in rank["refusal"] for rank in launched[2]] == [True, True]


def test_the_command_speaks_once(launched):
    _, printed, ranks = launched
    assert [rank["status"] for rank in ranks] == [0, 0]
    assert printed.count("epoch 2/2") == printed.count("restored step") == 1
