"""Scores many records or a whole table, ranks them, and writes the answer in any format."""

import math
import pickle
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from tempfile import SpooledTemporaryFile
from typing import BinaryIO, NamedTuple

import numpy as np
import polars as pl
from msgspec.json import encode as to_json

from propensity_core.arrays import Floats, Ints
from propensity_core.errors import InputError, Problem, describe, option
from propensity_core.model.predictor import Predictor
from propensity_core.model.scores import Result, Scores, Summary
from propensity_core.parallel import map_in_order
from propensity_core.schema.columns import Cells
from propensity_core.schema.fields import Rules
from propensity_core.schema.layout import is_dated
from propensity_core.schema.rows import Rows, concatenate
from propensity_core.scoring.lists import ID_IS_NEEDED, customer_id, read_worth, sent_cells
from propensity_core.scoring.misfits import naming_better_fits
from propensity_core.scoring.options import BatchOptions
from propensity_core.scoring.sheet import as_sheet, as_submission, check_submission
from propensity_core.settings import MEGABYTE
from propensity_core.sources.documents import RecordList
from propensity_core.sources.table import Table
from propensity_core.sources.writer import OutputKind, write_frames
from propensity_core.text.names import Names, no_such_column
from propensity_core.text.words import ABSENT, as_text

Progress = Callable[[int], None]
"""Told how many more rows were scored. It may raise, to stop the batch."""

Carried = dict[str, pl.Series]

_HELD_BYTES = 64 * MEGABYTE
_LARGE_BODY = 4 * MEGABYTE
_ROWS_A_PART = 50_000


class Part(NamedTuple):
    """Some rows of an answer."""

    scores: Scores
    carried: Carried
    numbers: Ints
    """Each row's position in the input."""
    ranks: Ints | None = None
    """In a ranked list: from 1, or 0 for a row that has nothing to be ranked by."""


class BatchJob:
    """One batch on one model. Call `write_records`, `write_table` or `parts`, once."""

    def __init__(
        self,
        model: Predictor,
        options: BatchOptions,
        kind: OutputKind,
        *,
        checkpoint: Callable[[], None] | None = None,
        record: Callable[[Scores], None] | None = None,
    ) -> None:
        """`checkpoint` is called often, on any thread, and may raise to stop the batch.

        `record` is given every score, and those of a top list once more, with their reasons.
        """
        if options.submission:
            check_submission(model, options)
            if kind in ("json", "jsonl"):
                raise InputError(f"a submission is a table; ask for {option('format', 'csv')}")
        if options.rank_by:
            model.check_ranking(options.rank_by, options)
        self._model, self._options, self._kind = model, options, kind
        self._checkpoint, self._record = checkpoint, record
        self.summary = Summary()
        self._row_number: Callable[[int], int] = lambda position: position + 1
        self._lacks_ids = False

    def write_records(
        self, records: RecordList, stream: BinaryIO, progress: Progress = lambda _: None
    ) -> Summary:
        """Score a JSON batch."""

        scored, options = self._scorer(), self._options

        def score(chunk: Sequence[object]) -> tuple[Part, Floats]:
            rows = self._model.preprocessor.read_records(chunk, options.rules)
            carried = {name: _texts(name, sent_cells(chunk, name)) for name in options.carry}
            worth = sent_cells(chunk, options.worth) if options.worth else None
            return scored(rows, carried, worth, options.rules)

        chunks = records.chunks(self._model.expected) if len(records) else iter([[]])
        # Parsing holds the interpreter, and much of the work on events does not.
        overlaps = self._model.expected.events and len(records.body) > _LARGE_BODY
        mapper = map_in_order if overlaps else map
        parts = self._counted(mapper(score, chunks), None, progress)
        return self._write(
            self._ranked(parts) if options.is_ranked else self._recorded(parts), stream
        )

    def write_table(
        self, table: Table, stream: BinaryIO, progress: Progress = lambda _: None
    ) -> Summary:
        """Score a source's rows into a stream that is open for both writing and reading."""
        return self._write(self.parts(table, progress), stream)

    def parts(self, table: Table, progress: Progress = lambda _: None) -> Iterator[Part]:
        """The answer to a table, in order. No part comes before every row has been scored."""
        with naming_better_fits(self._model, table):
            score = self._table_scorer(table)
            parts = self._model.preprocessor.map_table(table, self._options.rules, score)
            yield from self._ranked(self._counted(parts, table, progress))

    def sheet(self, part: Part) -> pl.DataFrame:
        """A part as the columns of a file."""
        sheet = as_sheet(part.scores, self._model, self._options)
        if self._options.submission:
            return as_submission(sheet, self._model)
        ids, ranks = list(part.scores.rows.ids), []
        if part.ranks is not None:
            ranks = [pl.Series("rank", part.ranks, pl.UInt32).replace(0, None)]
            if self._lacks_ids:
                numbers = map(self._row_number, part.numbers.tolist())
                sheet = sheet.with_columns(input_row=pl.Series(numbers, dtype=pl.Int64))
        taken = {*sheet.columns, *(rank.name for rank in ranks)}
        carried = [c.alias(f"input_{n}" if n in taken else n) for n, c in part.carried.items()]
        columns = sheet.get_columns()
        return pl.DataFrame([*ranks, *columns[: len(ids)], *carried, *columns[len(ids) :]])

    def _table_scorer(self, table: Table) -> Callable[[Rows, pl.DataFrame], tuple[Part, Floats]]:
        model, options, header = self._model, self._options, Names(table.columns)
        carry, worth, rules = options.carry, options.worth, options.rules
        sources = {name: header.first([name]) for name in rules.carried}
        table.kept |= set(filter(None, sources.values()))
        if model.manifest.log is None:
            self._row_number, self.summary.row_by_row = table.row_number, True
            for name in rules.carried:
                _column_name(name, table.columns, carried=name in carry)
            if options.holdout and not header.first(
                model.schema.id_names[customer_id(model.schema.ids)]
            ):
                raise InputError(f"{table.name} has no column of ids; {ID_IS_NEEDED}")
            if worth:
                source = str(sources[worth])
                found = table.notations(numbers=[source], dates=[], given=rules.notation)
                rules = replace(rules, notation=found.get(source, rules.notation))
        scored, day = self._scorer(), rules.day

        def score(rows: Rows, cells: pl.DataFrame) -> tuple[Part, Floats]:
            if rows.days is None:
                rows.days = np.full(len(rows), day)
            copied = (cells[_column_name(name, cells.columns, carried=True)] for name in carry)
            carried = {c.name: c.cast(pl.String).replace(ABSENT, None) for c in copied}
            amounts = cells[_column_name(worth, cells.columns, carried=False)] if worth else None
            return scored(rows, carried, amounts, rules)

        return score

    def _scorer(self) -> Callable[[Rows, Carried, Cells | None, Rules], tuple[Part, Floats]]:
        """It may travel to a cluster's workers, so it holds nothing else of the job."""
        model, checkpoint = self._model, self._checkpoint
        # Only the rows that a ranked list keeps need reasons.
        options = self._options.model_copy(update={"reasons": 0} if self._options.is_ranked else {})

        def score(
            rows: Rows, carried: Carried, amounts: Cells | None, rules: Rules
        ) -> tuple[Part, Floats]:
            worth = None
            if options.worth and amounts is not None:
                worth = read_worth(model.schema, rows, options.worth, amounts, rules)
            scores = model.score(rows, options, checkpoint, worth=worth)
            return Part(scores, carried, np.arange(len(rows))), model.tally(scores)

        return score

    def _recorded(self, parts: Iterable[Part]) -> Iterator[Part]:
        for part in parts:
            if self._checkpoint:
                self._checkpoint()
            if self._record:
                self._record(part.scores)
            yield part

    def _counted(
        self, parts: Iterable[tuple[Part, Floats]], table: Table | None, progress: Progress
    ) -> Iterator[Part]:
        summary = self.summary
        total: Floats | int = 0
        for part, tally in parts:
            total = total + tally
            numbers = part.numbers + summary.scored + summary.failed
            summary.count(part.scores, part.carried, self._row_number)
            progress(len(numbers))
            yield part._replace(numbers=numbers)
        if not isinstance(total, int):
            dated = table is None or is_dated(
                table.columns, self._options.rules, self._model.schema
            )
            summary.drift = self._model.drift(total, table, dated=dated)
        if table is not None:
            summary.notes += table.notes
            alarms: list[Problem] = [
                {"field": d["field"], "message": d["alarm"]} for d in summary.drift if d["alarm"]
            ]
            if alarms and not self._options.allow_drift:
                remedy = f"if that is right, use {option('allow-drift')}"
                raise InputError(
                    f"{table.name} was not scored. {describe(alarms)}; {remedy}", alarms
                )

    def _ranked(self, parts: Iterator[Part]) -> Iterator[Part]:
        """Give each row its place in the whole. Meanwhile, a large answer waits on disk."""
        options, lengths, keys, settled = self._options, [], [], []
        with SpooledTemporaryFile(_HELD_BYTES) as spool:
            for part in parts:
                rows = part.scores.rows
                if not self._record and not (options.is_ranked and options.reasons):
                    rows.values = np.empty((0, len(rows)), np.float32)
                pickle.dump(part, spool, pickle.HIGHEST_PROTOCOL)
                lengths.append(len(rows))
                keys.append(self._model.merit(part.scores, options.rank_by or "probability"))
                if rows.settled is not None:
                    settled.append(part.numbers[rows.settled])
            every = np.concatenate(keys)
            del keys
            spool.seek(0)
            percentiles = _percentiles(every, lengths)
            again = (_placed(pickle.load(spool), percentile) for percentile in percentiles)
            if not options.is_ranked:
                yield from self._recorded(again)
                return
            if count := sum(map(len, settled)):
                every = every.copy()  # The percentiles are still to be read from it.
                every[np.concatenate(settled)] = np.nan
                self.summary.notes.append(
                    f"{count:,} whose outcome is already known are not ranked"
                )
            yield from self._recorded(self._best(again, every))

    def _best(self, parts: Iterator[Part], keys: Floats) -> Iterator[Part]:
        """The list, best first. Ties keep their order, and rows with no key come last or never."""
        top, ranked = self._options.top, int((~np.isnan(keys)).sum())
        order = np.argsort(-keys, kind="stable")
        if top:
            order = order[: min(top if isinstance(top, int) else _share_of(ranked, top), ranked)]
        chosen = np.zeros(len(keys), bool)
        chosen[order] = True
        kept = []
        for part in parts:
            kept.append(_taken(part, np.flatnonzero(chosen[part.numbers])))
            if top:
                # Those who are not on the list are neither contacted nor its control group.
                part.scores.rows.extras.pop("group", None)
                next(self._recorded([part]))
        whole, places = _joined(kept), order.argsort().argsort()
        del kept
        self._lacks_ids = all(pl.Series(c).is_null().all() for c in whole.scores.rows.ids.values())
        for start in range(0, max(len(places), 1), _ROWS_A_PART):
            best = _taken(whole, places[start : start + _ROWS_A_PART])
            if self._options.reasons:
                self._model.explain(best.scores, self._options, self._checkpoint)
            ranks = np.arange(len(best.numbers)) + start + 1
            yield best._replace(ranks=np.where(ranks <= ranked, ranks, 0))

    def _write(self, parts: Iterator[Part], stream: BinaryIO) -> Summary:
        if self._kind == "jsonl":
            version = {"model_version": self._model.version}
            for part in parts:
                stream.writelines(to_json(row | version) + b"\n" for row in self._results(part))
        elif self._kind == "json":
            self._write_json(parts, stream)
        else:
            write_frames(map(self.sheet, parts), self._kind, stream)
        return self.summary

    def _write_json(self, parts: Iterator[Part], stream: BinaryIO) -> None:
        stream.write(b'{"model_version":%b,"results":[' % to_json(self._model.version))
        separator = b""
        for part in parts:
            if results := self._results(part):
                stream.write(separator + to_json(results)[1:-1])
                separator = b","
        stream.write(b"]," + to_json(self.summary.closing(in_full=self._options.is_ranked))[1:])

    def _results(self, part: Part) -> list[Result]:
        numbers = part.numbers.tolist()
        if self.summary.row_by_row:
            numbers = [self._row_number(position) - 1 for position in numbers]
        results = part.scores.results(numbers)
        if part.carried:
            for result, cells in zip(results, pl.DataFrame(part.carried).to_dicts(), strict=True):
                result["carried"] = cells
        if part.ranks is not None:
            for result, rank in zip(results, part.ranks.tolist(), strict=True):
                result["rank"] = rank or None
        return results


def _percentiles(keys: Floats, lengths: Sequence[int]) -> Iterator[Floats]:
    """For each part: the share of all scored rows that are no better than each of its own."""
    ordered = np.sort(keys)[: np.count_nonzero(~np.isnan(keys))]

    def shares(part: Floats) -> Floats:
        order, places = part.argsort(), np.empty(len(part))
        places[order] = ordered.searchsorted(part[order], "right")  # In order, to spare the cache.
        return np.where(np.isnan(part), np.nan, 100 * places / max(len(ordered), 1)).round(4)

    return map(shares, np.split(keys, np.cumsum(lengths)[:-1]))


def _share_of(count: int, percent: str) -> int:
    return math.ceil(round(count * float(percent.removesuffix("%")) / 100, 6))


def _placed(part: Part, percentile: Floats) -> Part:
    part.scores.percentile = percentile
    return part


def _taken(part: Part, rows: Ints) -> Part:
    lines = {name: line[rows] for name, line in part.scores.lines().items()}
    scores = replace(part.scores, rows=part.scores.rows.take(rows), **lines)  # type: ignore[arg-type]
    carried = {name: cells.gather(rows) for name, cells in part.carried.items()}
    return Part(scores, carried, part.numbers[rows])


def _joined(parts: list[Part]) -> Part:
    each = [part.scores.lines() for part in parts]
    lines = {name: np.concatenate([found[name] for found in each]) for name in each[0]}
    scores = Scores(concatenate([part.scores.rows for part in parts]), **lines)  # type: ignore[arg-type]
    carried = {name: pl.concat(part.carried[name] for part in parts) for name in parts[0].carried}
    return Part(scores, carried, np.concatenate([part.numbers for part in parts]))


def _texts(name: str, cells: Sequence[object]) -> pl.Series:
    return pl.Series(name, [None if c in (None, ABSENT) else as_text(c) for c in cells], pl.String)


def _column_name(name: str, columns: Sequence[str], *, carried: bool) -> str:
    if found := Names(columns).first([name]):
        return found
    purpose = "carry" if carried else "read the `worth`"
    raise InputError(f"cannot {purpose}: {no_such_column(name, columns)}")
