import errno
import json
import os
from concurrent.futures import ThreadPoolExecutor

import pytest
from jobs import disk_full_at

from esmon.control.mailbox import Mail, Mailbox
from esmon.control.messages import Card, Entry, Receipt, Request, decode, encode

RULES = Request("now", automatic=True, stop_step=40)
PERSONS = Request("now", reason="enough")
STALE = Request("old", reason="stale")


@pytest.fixture
def mailbox(tmp_path):
    mailbox = Mailbox(tmp_path)
    mailbox.write_card(Card("now"))
    return mailbox


def test_reading_writes_nothing(tmp_path):
    assert Mailbox(tmp_path).read() == Mail()
    assert not list(tmp_path.iterdir())


def test_many_monitors_make_one_request(tmp_path, mailbox):
    with ThreadPoolExecutor(8) as pool:
        posted = list(pool.map(lambda _: Mailbox(tmp_path).post(RULES), range(32)))
    assert posted.count(True) == 1
    assert [entry.event for entry in mailbox.read().journal] == ["requested"]
    assert sorted(os.listdir(tmp_path)) == [".esmon", "STOP"]


@pytest.mark.parametrize("hard_links", [True, False])
@pytest.mark.parametrize(
    ("first", "second", "standing"),
    [
        (RULES, PERSONS, PERSONS),
        (PERSONS, RULES, PERSONS),
        (Request(), RULES, Request()),
        (STALE, RULES, RULES),
        (PERSONS, STALE, PERSONS),
        (RULES, STALE, RULES),
        (PERSONS, Request(automatic=True), PERSONS),
    ],
)
def test_which_request_gives_way(mailbox, monkeypatch, first, second, standing, hard_links):
    def refuse(*_, **__):
        raise OSError(errno.ENOTSUP, "as on a mounted bucket")

    if not hard_links:
        monkeypatch.setattr(os, "link", refuse)
    assert mailbox.post(first)
    assert mailbox.post(second) == (standing == second)
    assert mailbox.read().request == standing


def test_declining_the_rules_request_spares_a_persons_that_took_its_place(mailbox):
    mailbox.post(PERSONS)
    mailbox.withdraw(RULES)
    assert mailbox.read().request == PERSONS
    mailbox.withdraw(PERSONS)
    assert mailbox.read().request is None


@pytest.mark.parametrize(("text", "reason"), [("", None), ("too slow\n", "too slow"), ("[1]", "[1]")])
def test_anything_but_a_json_object_is_a_persons_request(mailbox, text, reason):
    mailbox.stop_path.write_text(text)
    assert mailbox.read().request == Request(reason=reason)


def test_another_attempts_mail_is_not_shown(mailbox):
    mailbox.post(STALE)
    mailbox.write_receipt(Receipt("old", "stopped"))
    mail = mailbox.read()
    assert (mail.request, mail.receipt, mail.stage) == (None, None, None)


def test_a_run_that_is_one_file_has_its_own_sentinel(tmp_path):
    for name in ("a.csv", "b.csv"):
        (tmp_path / name).touch()
    Mailbox(tmp_path / "a.csv").post(Request())
    assert (tmp_path / "a.csv.STOP").exists()
    assert Mailbox(tmp_path / "b.csv").read() == Mail()


def test_a_link_at_stop_is_replaced_not_followed(tmp_path, mailbox):
    (tmp_path / "notes").write_text("mine")
    mailbox.stop_path.symlink_to(tmp_path / "notes")
    assert mailbox.post(RULES)
    assert (mailbox.read().request, (tmp_path / "notes").read_text()) == (RULES, "mine")


def test_a_pipe_at_stop_is_a_problem_not_a_hang(mailbox):
    os.mkfifo(mailbox.stop_path)
    assert mailbox.read().problems == ((mailbox.stop_path, "Not a plain file"),)


def test_a_request_that_the_disk_refuses_is_loud_and_leaves_nothing(tmp_path, mailbox):
    with disk_full_at(10), pytest.raises(OSError):
        mailbox.post(RULES)
    assert os.listdir(tmp_path) == [".esmon"]


def test_a_standing_request_is_no_error_on_a_full_disk(mailbox):
    mailbox.post(RULES)
    with disk_full_at(0):
        assert not mailbox.post(RULES)


def test_damage_costs_only_the_damaged_part(tmp_path, mailbox):
    (tmp_path / ".esmon/receipt.json").write_text("[" * 100_000)
    (tmp_path / ".esmon/journal.jsonl").write_text('{"event": "sta\n')
    mailbox.note(Entry("seen"))
    mail = mailbox.read()
    assert [path.name for path, _ in mail.problems] == ["receipt.json"]
    assert (mail.attempt, [entry.event for entry in mail.journal]) == ("now", ["seen"])


def test_values_of_the_wrong_type_read_as_absent():
    card = {"attempt": 7, "started": True, "pid": 2**70, "mode": "up", "host": "node", "later": 1}
    assert decode(Card, json.dumps(card).encode()) == Card(host="node")


def test_messages_are_strict_json():
    assert json.loads(encode(Request(best_value=float("inf"))))["best_value"] is None
