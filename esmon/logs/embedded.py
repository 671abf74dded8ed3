"""The settings that writers put at the head of an event file: the hparams plugin's, and the HF Trainer's."""

import json
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from esmon.logs.events.checksums import FRAME, HEADER, claimed_length

_HEAD_BYTES, _HEAD_RECORDS = 256 << 10, 20


def embedded_settings(path: Path) -> dict[str, object]:
    from google.protobuf.message import DecodeError
    from tensorboard.compat.proto.event_pb2 import Event
    from tensorboard.plugins.hparams.plugin_data_pb2 import HParamsPluginData

    settings: dict[str, object] = {}
    with suppress(OSError, DecodeError, ValueError, TypeError, RecursionError):
        for record in _head_records(path):
            for value in Event.FromString(record).summary.value:
                if value.tag == "_hparams_/session_start_info":
                    start = HParamsPluginData.FromString(
                        value.metadata.plugin_data.content
                    ).session_start_info
                    settings |= {
                        name: getattr(start.hparams[name], kind)
                        for name in sorted(start.hparams)
                        if (kind := start.hparams[name].WhichOneof("kind"))
                    }
                elif value.tag == "args/text_summary":
                    settings |= json.loads(b"".join(value.tensor.string_val))
    return settings


def _head_records(path: Path) -> Iterator[bytes]:
    with open(path, "rb") as file:
        head = file.read(_HEAD_BYTES)
    at = 0
    for _ in range(_HEAD_RECORDS):
        length = claimed_length(head[at : at + HEADER])
        if length is None or at + FRAME + length > len(head):
            return
        yield head[at + HEADER : at + HEADER + length]
        at += FRAME + length
