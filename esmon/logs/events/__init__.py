"""Reads the scalars of TensorBoard event files, fast, while they grow and where they are damaged.

file --framing--> checked records --layouts--> points --columns--> batches

`stretches`, `heads` and `layouts` take thousands of ordinary records at a time, with numpy; `hops` and
`bundle` gather that many from between images and from small files. Whatever they cannot vouch for is taken
singly, by `framing`, `records` and `decoding`, which alone define what a file means.
"""

from esmon.logs.events.reader import EventReader

__all__ = ["EventReader"]
