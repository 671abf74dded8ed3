"""Synthetic logs of the sizes that the benchmarks time. A seed changes their names, lengths and values."""

import json
import struct

import numpy as np
from tensorboard.compat.proto.event_pb2 import Event

from esmon.logs.events import checksums

BEGAN = 1_750_000_000


def rows(rng, points, extras, evaluations=100):
    """One (step, values) a step, of a run that learns and then overfits."""
    steps = max(evaluations, points // (2 + extras))
    names = [f"block{n}/{rng.choice(['attention_norm', 'update', 'sparsity'])}" for n in range(extras)]
    turn = rng.uniform(0.4, 0.9)
    for step in range(1, steps + 1):
        done = step / steps
        loss = 0.2 + 2 / (1 + 20 * done)
        noise, *others = rng.standard_normal(1 + extras).tolist()
        values = {
            "train/loss": loss + 0.02 * noise,
            "train/lr": 0.01,
            **dict(zip(names, others, strict=True)),
        }
        if step % (steps // evaluations) == 0:
            held_out = loss + max(0, done - turn) + 0.005 * noise
            values |= {"val/loss": held_out, "val/accuracy": 1 - held_out / 4}
        yield step, values


def framed(event):
    return checksums.framed(event.SerializeToString())


def write_events(folder, run, as_tensors=False, picture=None):
    folder.mkdir(parents=True)
    with open(folder / f"events.out.tfevents.{BEGAN}.bench", "wb") as file:
        file.write(framed(Event(wall_time=BEGAN, file_version="brain.Event:2")))
        for step, values in run:
            for tag, value in values.items():
                event = Event(wall_time=BEGAN + step / 7, step=step)
                if as_tensors:
                    tensor = {
                        "dtype": "DT_FLOAT",
                        "tensor_shape": {},
                        "tensor_content": struct.pack("<f", value),
                    }
                    event.summary.value.add(
                        tag=tag, tensor=tensor, metadata={"plugin_data": {"plugin_name": "scalars"}}
                    )
                else:
                    event.summary.value.add(tag=tag, simple_value=value)
                file.write(framed(event))
            if picture and step % 20 == 0:
                event = Event(wall_time=BEGAN + step / 7, step=step)
                event.summary.value.add(tag="samples", image={"encoded_image_string": picture()})
                file.write(framed(event))


def write_csv(folder, run):
    folder.mkdir(parents=True)
    with open(folder / "metrics.csv", "w") as file:
        names = None
        for step, values in run:
            if names is None:
                names = list(dict.fromkeys([*values, "val/loss", "val/accuracy"]))
                print("step", *names, sep=",", file=file)
            print(step, *(values.get(name, "") for name in names), sep=",", file=file)


def write_jsonl(folder, run):
    folder.mkdir(parents=True)
    with open(folder / "log.jsonl", "w") as file:
        file.writelines(json.dumps({"step": step, **values}) + "\n" for step, values in run)


# Name: the writer, runs, points in each, and series beside the usual four.
WORKLOADS = {
    "small": (write_events, 5, 5_000, 3),
    "long": (write_events, 1, 5_000_000, 18),
    "wide": (write_events, 1, 2_000_000, 2_000),
    "tensors": (write_events, 1, 2_000_000, 7),
    "media": (write_events, 1, 200_000, 3),
    "sweep": (write_events, 1_000, 4_000, 4),
    "csv-small": (write_csv, 1, 500, 3),
    "csv-long": (write_csv, 1, 5_000_000, 3),
    "csv-sweep": (write_csv, 1_000, 500, 3),
    "jsonl-small": (write_jsonl, 1, 500, 3),
    "jsonl-long": (write_jsonl, 1, 1_000_000, 3),
    "jsonl-sweep": (write_jsonl, 1_000, 500, 3),
}


def make(name, folder, seed, scale=1):
    """A sweep is scaled by its number of runs, and anything else by its length."""
    write, runs, points, extras = WORKLOADS[name]
    runs, points = (round(runs * scale), points) if "sweep" in name else (runs, round(points * scale))
    rng = np.random.default_rng(seed)
    options = {"tensors": {"as_tensors": True}, "media": {"picture": lambda: rng.bytes(250_000)}}.get(
        name, {}
    )
    for number in range(runs):
        write(folder / f"run{number}", rows(rng, int(points * rng.uniform(0.98, 1.02)), extras), **options)
