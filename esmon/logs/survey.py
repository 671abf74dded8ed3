"""Reads finished logs a share at a time, on several cores, and keeps only what is made of each run."""

import gc
import os
import sys
import threading
from collections import defaultdict, deque
from collections.abc import Callable, Iterator, Sequence
from itertools import accumulate
from pathlib import Path
from typing import NamedTuple

from esmon.logs import naming
from esmon.logs.assembly import assemble
from esmon.logs.discovery import Progress, Sources, Tree, no_readable_log
from esmon.logs.follow import LogFile, is_event_file
from esmon.logs.grouping import may_join_parent
from esmon.logs.ledger import Contents
from esmon.series import Problem, Run

SHARE = 25  # files
MOST_WORKERS = 8
# Files under a folder that the user named, or named themselves.
type Share = list[tuple[Tree | None, list[Path]]]


class Survey[T](NamedTuple):
    results: list[tuple[str, Path, T]]  # each run's name and path, and what was made of it
    problems: list[Problem]
    passed_over: list[Problem]  # the text files that are not logs, and why


def survey[T](
    paths: Sequence[Path], work: Callable[[Run], T], progress: Progress | None = None
) -> tuple[list[T], list[Problem]]:
    """`work` may run in another process, so keep its result small. Raises EsmonError if there is no run."""
    sources = Sources(paths)
    sources.scan()

    def read(share: Share) -> Survey[T]:
        return _read(share, sources, work)

    shares = list(_shares(sources))
    parts: list[Survey[T]] = []
    done = list(accumulate(sum(len(files) for _, files in share) for share in shares))
    for part in _mapped(read, shares):
        if progress:
            progress(done[len(parts)], done[-1])
        parts.append(part)
    if _overlap(parts):  # a run lay across two shares after all
        parts = [read([*((tree, tree.files) for tree in sources.trees), (None, sources.named)])]

    results = sorted(
        (result for part in parts for result in part.results), key=lambda r: naming.natural(r[0])
    )
    problems = sources.problems + sorted((p for part in parts for p in part.problems), key=lambda p: p.path)
    if not results:
        raise no_readable_log(paths, problems or [why for part in parts for why in part.passed_over])
    return [made for _, _, made in results], problems


def _read[T](share: Share, sources: Sources, work: Callable[[Run], T]) -> Survey[T]:
    found: Survey[T] = Survey([], [], [])
    contents: dict[Path, Contents] = {}
    named: list[naming.Named] = []
    for tree, paths in share:
        files = {}
        logs = [LogFile(path, named=tree is None, once=True) for path in paths]
        unread = deque(logs)
        while unread:
            LogFile.read_next(unread)
        for log in logs:
            files[log.path] = log.contents
            found.problems.extend(Problem(log.path, message) for message in log.problems)
            if log.passed_over:
                found.passed_over.append(Problem(log.path, log.passed_over))
        named += (
            naming.under(tree.root, files, sources.carded, sources.alone) if tree else naming.of_files(files)
        )
        contents |= files
    for name, layout in naming.unique(named).items():
        run = assemble(name, layout, contents)
        found.results.append((name, run.path, work(run)))
        found.problems.extend(run.problems)
    return found


def _shares(sources: Sources) -> Iterator[Share]:
    """Files that may belong to one run stay together."""
    share: Share = [(None, sources.named)]
    size = len(sources.named)
    for tree in sources.trees:
        holding = sources.carded.union(
            folder for folder, paths in tree.holdings() for path in paths if is_event_file(path.name)
        )
        clusters: dict[Path, list[Path]] = defaultdict(list)
        for folder, paths in tree.holdings():
            while folder != tree.root and (may_join_parent(folder.name) or folder.parent in holding):
                folder = folder.parent
            clusters[folder] += paths
        files: list[Path] = []
        for folder in sorted(clusters, key=os.fspath):
            files += clusters[folder]
            if size + len(files) >= SHARE:
                yield [*share, (tree, files)]
                share, size, files = [], 0, []
        share.append((tree, files))
        size += len(files)
    if size:
        yield share


def _overlap[T](parts: list[Survey[T]]) -> bool:
    keys = [key for part in parts for key in {key for name, path, _ in part.results for key in (name, path)}]
    return len(set(keys)) < len(keys)


_task: Callable[[int], object]


def _run_task(index: int) -> object:
    return _task(index)


def _mapped[T](read: Callable[[Share], T], shares: list[Share]) -> Iterator[T]:
    """Forked workers start at once, and only their results are pickled."""
    is_safe = sys.platform == "linux" and threading.active_count() == 1 and "polars" not in sys.modules
    workers = min(os.process_cpu_count() or 1, len(shares) // 2, MOST_WORKERS) if is_safe else 1
    if workers < 2:
        yield from map(read, shares)
        return
    import multiprocessing
    import signal
    from concurrent.futures import ProcessPoolExecutor

    global _task
    _task = lambda index: read(shares[index])  # noqa: E731
    gc.freeze()  # else each worker's collections would copy the pages that it shares
    context = multiprocessing.get_context("fork")
    pool = ProcessPoolExecutor(workers, context, signal.signal, (signal.SIGINT, signal.SIG_IGN))
    try:
        yield from pool.map(_run_task, range(len(shares)))  # type: ignore[misc]
    finally:
        pool.shutdown(cancel_futures=True)
