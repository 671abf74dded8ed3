"""Reads the scalars of TensorBoard event files, fast, while they grow and where they are damaged.

file --framing--> checked records --layouts--> points --columns--> batches

`stretches`, `heads` and `layouts` take thousands of ordinary records at a time, with numpy. Whatever they
cannot vouch for is taken singly, by `framing` and `decoding`, which alone define what a file means.
"""

from esmon.logs.events.reader import EventReader

__all__ = ["EventReader"]
