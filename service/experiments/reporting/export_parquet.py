"""An export's rows as Parquet, streamed a row group at a time."""

from collections.abc import Iterator
from concurrent.futures import Future
from io import BytesIO
from queue import SimpleQueue
from threading import Thread

from arro3.core import Array, DataType, Field, RecordBatch, RecordBatchReader, Schema
from arro3.io import write_parquet

from service.experiments.reporting.export import COLUMNS, Export, Row

_TIME = DataType.timestamp("us", tz="UTC")
_TYPES = {
    **dict.fromkeys(COLUMNS, DataType.string()),
    **dict.fromkeys(("round", "slot", "play"), DataType.int64()),
    **dict.fromkeys(("value", "late_value", "propensity"), DataType.float64()),
    **dict.fromkeys(("holdout", "explored"), DataType.bool()),
    **dict.fromkeys(("created_at", "reported_at"), _TIME),
}
# A row group is in memory until it is full.
_GROUP_BYTES = 16 << 20
_ROW_BYTES = 200  # Without a context.


def as_parquet(export: Export) -> Iterator[bytes]:
    densest = 0.0
    for context_bytes in export.context_bytes:
        densest = max(densest, context_bytes)
        yield b""  # Each step of an export must be short.
    types = {column: _TYPES.get(column, DataType.float64()) for column in export.columns}
    schema = Schema([Field(column, kind) for column, kind in types.items()])
    writer = _Writer(schema, group_rows=max(1, int(_GROUP_BYTES / (_ROW_BYTES + densest))))
    try:
        for rows in export.pages:
            yield writer.write(_batch(rows, types, schema))
    finally:
        # After a failure this only ends the thread: without the footer, no reader takes the file.
        footer = writer.write(None)
    yield footer


def _batch(rows: list[Row], types: dict[str, DataType], schema: Schema) -> RecordBatch:
    def array(column: str, kind: DataType) -> Array:
        values = [row.get(column) for row in rows]
        return Array(values, DataType.string()).cast(kind) if kind is _TIME else Array(values, kind)

    return RecordBatch([array(column, kind) for column, kind in types.items()], schema=schema)


class _Writer:
    """`write_parquet` pulls all its batches in one call, so it waits for them in a thread."""

    def __init__(self, schema: Schema, group_rows: int) -> None:
        self._schema = schema
        self._file = BytesIO()
        self._batches: SimpleQueue[RecordBatch | None] = SimpleQueue()
        self._written: Future[None] = Future()
        Thread(target=self._run, args=[group_rows], name="parquet", daemon=True).start()

    def write(self, batch: RecordBatch | None) -> bytes:
        """The bytes that this batch completes. None ends the file."""
        self._batches.put(batch)
        self._written.result()  # A failure stays, and is raised by later calls too.
        self._written = Future()
        chunk = self._file.getvalue()
        self._file.seek(0)
        self._file.truncate()
        return chunk

    def _run(self, group_rows: int) -> None:
        try:
            batches = RecordBatchReader.from_batches(self._schema, self._take_batches())
            write_parquet(batches, self._file, compression="zstd(1)", max_row_group_size=group_rows)
        except BaseException as error:  # A panic in the library is no Exception.
            self._written.set_exception(error)
        else:
            self._written.set_result(None)

    def _take_batches(self) -> Iterator[RecordBatch]:
        while (batch := self._batches.get()) is not None:
            yield batch
            self._written.set_result(None)
