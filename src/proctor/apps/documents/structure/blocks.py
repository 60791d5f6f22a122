"""A page's structure is a sequence of blocks in reading order."""

from dataclasses import dataclass
from typing import Literal, NamedTuple

from proctor.apps.documents.page.content import Box
from proctor.apps.documents.tables.features import TableFeatures
from proctor.apps.documents.tables.table import Table

Kind = Literal["heading", "paragraph", "item", "table", "header", "footer"]


@dataclass(frozen=True)
class Block:
    kind: Kind
    text: str
    """A line break in it is one that the author meant, as in an address."""
    box: Box | None = None
    """This is in points from the top left of the page as it is shown. A plug-in's blocks have none."""
    level: int = 0
    """This is a heading's rank or an item's depth, from 1."""
    marker: str = ""
    """This is an item's bullet or number."""
    table: Table | None = None
    continues: bool = False
    """This is true of a table that carries on from the page before, in the same columns."""
    size: float = 0.0
    bold: bool = False
    is_slanted: bool = False
    """This is true of a stamp or a watermark, which is no heading however large it is."""
    row: Table | None = None
    """This is a lone line that ends in an amount, as a row. It may be the last of the table before."""


class Arrangement(NamedTuple):
    blocks: list[Block]
    features: TableFeatures
