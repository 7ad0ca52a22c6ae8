"""Small tables, and what training makes of them."""

import csv
import io
from datetime import UTC, datetime, timedelta

from edgead.data.options import LabelOptions, ReadOptions, RoleOptions, split_options
from edgead.tables.training import read_records, read_streams

HEADER = ["time", "flow", "valve", "rpm"]
START = datetime(2026, 3, 11, 22)


def pump_rows(count=30, step=timedelta(hours=3)):
    return [
        [START + i * step, (i * 7919 % 3001 - 500) + 0.25, ("OPEN", "CLOSED")[i % 3 == 1], i % 7]
        for i in range(count)
    ]


def csv_text(rows, header=HEADER, **dialect):
    text = io.StringIO()
    csv.writer(text, **{"lineterminator": "\n", **dialect}).writerows([header, *rows])
    return text.getvalue()


def seconds(moment):
    return moment.replace(tzinfo=UTC).timestamp()


def streams(*sources, **options):
    return read_streams(sources, *split_options(options, ReadOptions, LabelOptions, RoleOptions))


def records(*sources, **options):
    return read_records(sources, *split_options(options, ReadOptions, LabelOptions, RoleOptions))


def decoded(schema, rows):
    """Each row's time, if it has one, and then its cells as the user knows them."""
    return [
        [
            *([] if rows.times is None else [rows.times[row]]),
            *(rows.cell(schema, row, column) for column in range(len(schema.inputs))),
        ]
        for row in range(len(rows))
    ]


def contents(source, **options):
    """The decoded rows of a source that holds one device."""
    (group,) = streams(source, **options)
    (rows,) = group.series
    return decoded(group.schema, rows)


def expected(rows):
    return [[seconds(time), *values] for time, *values in rows]
