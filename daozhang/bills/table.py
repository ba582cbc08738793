"""Reads the rows below a header, a block at a time, keeping only the normalised lines.

Plain rows, nearly all of a download, are parsed by polars. Every other line goes to the mender.
"""

from collections import Counter

import polars as pl

from daozhang.bills.bill import LINE_SCHEMA
from daozhang.bills.errors import BillError, cut_off
from daozhang.bills.header import Header
from daozhang.bills.mend import MAX_SPARE_LINES, Mender, too_many_spare_lines
from daozhang.bills.values import BEYOND, Typing, require_ids_intact, require_sound


class Table:
    def __init__(self, header: Header) -> None:
        self._header = header
        self._layout = layout = header.layout
        self._mender = Mender(header)
        self._typing = Typing(layout)
        self._last_line = header.line
        self._batches = [pl.DataFrame(schema=LINE_SCHEMA)]
        self.footer = self._mender.footer
        self.merchant_ids: set[str] = set()
        self.computed = Counter(dict.fromkeys([*layout.counts, *layout.sums], 0))

        separator = header.separator.encode()
        self._empty_row = separator * (header.width - 1)
        self._not_structure = bytes(set(range(256)) - set(separator + b'"\n'))
        self._column_names = [str(position) for position in range(header.width)]
        self._names_line = header.separator.join(self._column_names).encode() + b"\n"
        given = {
            **layout.line,
            "line": pl.col("line"),
            "kind": pl.col("kind"),
            "at": pl.col(layout.time),
        }
        self._line_columns = [
            given.get(name, pl.lit(None)).cast(dtype).alias(name)
            for name, dtype in LINE_SCHEMA.items()
        ]

    def add(self, block: bytes) -> None:
        if block.endswith(b"\n"):
            self._add_lines(block)
        elif block:
            try:
                self._add_lines(block + b"\n")
            except BillError as error:
                if self.footer.starts_at:
                    raise
                raise cut_off(self._last_line) from error

    def finish(self) -> pl.DataFrame:
        self._mender.finish(self._last_line)
        lines = pl.concat(self._batches, rechunk=False)
        if not lines["line"].is_sorted():  # A mended row began in one block and ended in the next.
            lines = lines.sort("line")
        below = lines["line"].filter(lines["line"] > (self.footer.starts_at or 0))
        if not below.is_empty():
            raise BillError(
                "A row stands below the channel's totals, so the file was sorted or added to",
                line=below[0],
            )
        return lines

    def _add_lines(self, block: bytes) -> None:
        first_line = self._last_line + 1
        # With all else removed, a plain row is exactly the header's separators.
        shapes = block.translate(None, self._not_structure)
        count = shapes.count(b"\n")
        if count > MAX_SPARE_LINES:
            raise too_many_spare_lines(first_line)
        self._last_line += count
        plain_rows = block
        if shapes == (self._empty_row + b"\n") * count:
            if (values := self._as_served(block, first_line, count)) is not None:
                return self._keep(values)
        else:
            pairs = zip(block.split(b"\n"), shapes.split(b"\n")[:-1], strict=False)
            plain_rows = b"".join(
                (text if shape == self._empty_row else self._empty_row) + b"\n"
                for text, shape in pairs
            )
        cells = self._split(plain_rows, first_line)
        values = self._typing.of_cells(cells)
        if not values["sound"].all():
            sound = values["sound"]
            mended = self._mend(block, first_line, values["line"].filter(~sound))
            mended_values = self._typing.of_cells(mended)
            require_sound(mended, mended_values, self._layout)
            cells = pl.concat([cells.filter(sound), mended]).sort("line")
            values = pl.concat([values.filter(sound), mended_values]).sort("line")
        require_ids_intact(cells, self._layout)
        self._keep(values)

    def _as_served(self, block: bytes, first_line: int, count: int) -> pl.DataFrame | None:
        """The values of sound rows in which every cell still has WeChat Pay's backtick.

        A spreadsheet leaves such a cell alone, so it needs neither trimming nor the check of ids,
        and the CSV parser can read the amounts itself. This halves the cost of a download.
        """
        header = self._header
        if not block.startswith(b"`") or header.width > len(header.names):
            return None
        bare = block.translate(None, b"`")
        if len(block) - len(bare) != count * header.width:
            return None
        names = {str(position): name for name, position in header.positions.items()}
        schema = {
            column: pl.Float64 if names.get(column) in self._layout.numbers else pl.String
            for column in self._column_names
        }
        try:
            cells = pl.scan_csv(
                bare, has_header=False, separator=header.separator, quote_char=None, schema=schema
            ).select(pl.col(column).alias(name) for column, name in names.items())
            whole = cells.collect().rechunk().with_row_index("line", first_line)
        except pl.exceptions.ComputeError:  # Not an amount, or not UTF-8.
            return None
        values = self._typing.of_bare(whole.lazy().with_columns(pl.lit("").alias(BEYOND)))
        return values if values["sound"].all() else None

    def _split(self, plain_rows: bytes, first_line: int) -> pl.DataFrame:
        header = self._header
        padding = self._column_names[len(header.names) :]
        return (
            pl.scan_csv(
                self._names_line + plain_rows,
                separator=header.separator,
                quote_char=None,
                infer_schema=False,
                encoding="utf8-lossy",
            )
            .select(
                *(pl.col(str(position)).alias(name) for name, position in header.positions.items()),
                pl.concat_str(padding or [pl.lit("")], ignore_nulls=True).alias(BEYOND),
            )
            .collect()
            .rechunk()
            .with_row_index("line", first_line)
        )

    def _mend(self, block: bytes, first_line: int, lines: pl.Series) -> pl.DataFrame:
        texts = block.split(b"\n")
        rows = []
        for line in lines.to_list():
            if row := self._mender.take(line, texts[line - first_line].decode(errors="replace")):
                rows.append((row[0], *row[1]))
        schema = {"line": pl.UInt32, **dict.fromkeys([*self._layout.columns, BEYOND], pl.String)}
        return pl.DataFrame(rows, schema=schema, orient="row")

    def _keep(self, values: pl.DataFrame) -> None:
        if values.is_empty():
            return
        layout = self._layout
        self._batches.append(values.select(self._line_columns))
        self.computed.update(values.select(**layout.counts, **layout.sums).row(0, named=True))
        if "merchant_id" in layout.line:
            found = values.select(layout.line["merchant_id"].unique().drop_nulls())
            self.merchant_ids.update(found.to_series())
