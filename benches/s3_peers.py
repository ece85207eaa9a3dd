"""The peers on S3: the version table in Lance, in Delta, and as Parquet files read by DuckDB."""

from collections.abc import Callable, Mapping
from typing import Protocol
from uuid import uuid4

import deltalake
import lance
import pyarrow as pa
import pyarrow.dataset as ds
import pyarrow.parquet as pq
from pyarrow import fs

import peers
from questions import as_of_reads
from workloads import Roles

QUESTION = as_of_reads(Roles())[0]
# By default Delta and pyarrow fetch only a few files at a time, which latency punishes.
_FILES_AT_ONCE = 32

Options = Mapping[str, str]
Append = Callable[[pa.Table], object]


class Peer(Protocol):
    """A table format. Every call starts from a new handle."""

    name: str

    def create(self, url: str, options: Options, rows: pa.Table) -> None:
        """Write the table."""

    def appender(self, url: str, options: Options) -> Append:
        """Return a function that commits rows through one handle, kept open."""

    def ask(self, url: str, options: Options, generation: int) -> pa.Table:
        """Open the table and answer `QUESTION`."""


class Lance:
    name = "Lance"

    def create(self, url: str, options: Options, rows: pa.Table) -> None:
        lance.write_dataset(rows, url, storage_options=options)

    def appender(self, url: str, options: Options) -> Append:
        append: Append = lance.dataset(url, storage_options=options).insert
        return append

    def ask(self, url: str, options: Options, generation: int) -> pa.Table:
        roles = Roles()
        rows = lance.dataset(url, storage_options=options).to_table(
            columns=[roles.few_keys, roles.measure],
            filter=f"born <= {generation} AND died > {generation} AND status = '{roles.status}'",
            # The filter keeps too many rows for fetching them one by one to pay.
            late_materialization=False,
        )
        return rows.group_by(roles.few_keys).aggregate([([], "count_all"), (roles.measure, "sum")])


class Delta:
    name = "Delta"

    def create(self, url: str, options: Options, rows: pa.Table) -> None:
        deltalake.write_deltalake(url, rows, storage_options=options)

    def appender(self, url: str, options: Options) -> Append:
        table = deltalake.DeltaTable(url, storage_options=options)
        return lambda rows: deltalake.write_deltalake(table, rows, mode="append")

    def ask(self, url: str, options: Options, generation: int) -> pa.Table:
        table = deltalake.DeltaTable(url, storage_options=options)
        settings = {"datafusion.execution.target_partitions": _FILES_AT_ONCE}
        query = deltalake.QueryBuilder(settings).register("versions", table)
        return pa.table(query.execute(QUESTION.duckdb_sql(generation)).read_all())


class Parquet:
    """A file for each commit. pyarrow fetches them, as DuckDB's httpfs is a separate download."""

    name = "DuckDB, Parquet"

    def create(self, url: str, options: Options, rows: pa.Table) -> None:
        self.appender(url, options)(rows)

    def appender(self, url: str, options: Options) -> Append:
        client, folder = filesystem(options), url.removeprefix("s3://")
        return lambda rows: pq.write_table(
            rows, f"{folder}/{uuid4().hex}.parquet", filesystem=client, compression="zstd"
        )

    def ask(self, url: str, options: Options, generation: int) -> pa.Table:
        roles = Roles()
        pa.set_io_thread_count(_FILES_AT_ONCE)
        alive = (ds.field("born") <= generation) & (ds.field("died") > generation)
        rows = ds.dataset(url.removeprefix("s3://"), filesystem=filesystem(options)).to_table(
            columns=["born", "died", "status", roles.few_keys, roles.measure],
            filter=alive & (ds.field("status") == roles.status),
            fragment_readahead=_FILES_AT_ONCE,
        )
        with peers.connect_duckdb() as connection:
            connection.register("versions", rows)
            return connection.sql(QUESTION.duckdb_sql(generation)).to_arrow_table()


def filesystem(options: Options) -> fs.S3FileSystem:
    """Return pyarrow's client for some storage options."""
    return fs.S3FileSystem(
        endpoint_override=options["aws_endpoint"],
        region=options["aws_region"],
        access_key=options["aws_access_key_id"],
        secret_key=options["aws_secret_access_key"],
        allow_delayed_open=True,  # A small file is then one PUT, not a multipart upload.
    )


COMMITTERS: list[Peer] = [Lance(), Delta()]
READERS: list[Peer] = [*COMMITTERS, Parquet()]
