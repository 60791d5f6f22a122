"""A page's features are measured from its objects and, if it has pictures or many shapes, a thumbnail."""

from itertools import islice, pairwise
from typing import Any, NamedTuple

import numpy as np
import pypdfium2.raw as raw
from numpy.typing import NDArray

from proctor.apps.documents.readers.opening import opened
from proctor.apps.documents.readers.page_features import Findings, Inspection, PageFeatures, scaled
from proctor.apps.documents.readers.strategies import Page
from proctor.apps.documents.readers.visible import shown_text

_MAX_OBJECTS = 1500
_MAX_BOXES = 5000
_MANY_SEGMENTS = 400
_THUMBNAIL_AREA = 350_000
_TILE = 16
_LETTERS_A_TILE = 4


class _Box(NamedTuple):
    left: float
    bottom: float
    right: float
    top: float


class _Objects(NamedTuple):
    hidden: float
    picture_area: float
    may_hold_print: bool


def inspect(page: Page) -> Inspection:
    pdf_page, _ = opened(page)
    features = _features(pdf_page)
    shown = shown_text(page)
    findings = Findings(
        is_scan=shown.is_scan or (not shown.content.words and features.lettering > 0),
        unread_letters=shown.unread_letters,
        has_layer=bool(shown.layer),
        is_xfa=pdf_page.pdf.get_formtype() == raw.FORMTYPE_XFA_FULL,
    )
    return Inspection(features, findings, (shown.content.width, shown.content.height))


def _features(pdf_page: Any) -> PageFeatures:
    frame = _Box(*pdf_page.get_bbox())
    text = pdf_page.get_textpage()
    width = frame.right - frame.left
    height = frame.top - frame.bottom
    characters = text.count_chars()
    objects = _objects(pdf_page)
    boxes = [_Box(*text.get_rect(index)) for index in range(min(text.count_rects(), _MAX_BOXES))]
    clues = PageFeatures(
        characters=scaled(characters, 2000),
        hidden=objects.hidden,
        pictures=min(1.0, objects.picture_area / (width * height)),
        turned=float(pdf_page.get_rotation() != 0),
        **_order(_runs(boxes), width),
    )
    if characters and not objects.may_hold_print:
        return clues
    return clues._replace(**_ink(pdf_page, frame, boxes, characters))


def _objects(pdf_page: Any) -> _Objects:
    texts = hidden = segments = seen = 0
    area = 0.0
    for each in islice(pdf_page.get_objects(), _MAX_OBJECTS):
        seen += 1
        if each.type == raw.FPDF_PAGEOBJ_TEXT:
            texts += 1
            hidden += raw.FPDFTextObj_GetTextRenderMode(each) == raw.FPDF_TEXTRENDERMODE_INVISIBLE
        elif each.type == raw.FPDF_PAGEOBJ_IMAGE:
            box = _Box(*each.get_bounds())
            area += (box.right - box.left) * (box.top - box.bottom)
        elif each.type == raw.FPDF_PAGEOBJ_PATH:
            segments += raw.FPDFPath_CountSegments(each)
    may_hold_print = area > 0 or segments > _MANY_SEGMENTS or seen == _MAX_OBJECTS
    return _Objects(hidden / max(1, texts), area, may_hold_print)


def _level(first: _Box, second: _Box) -> bool:
    return first.bottom < second.top and second.bottom < first.top


def _runs(boxes: list[_Box]) -> list[_Box]:
    """Join the words that are drawn one after another along a line."""
    runs: list[_Box] = []
    for box in boxes:
        if runs and _level(last := runs[-1], box):
            bottom = min(last.bottom, box.bottom)
            top = max(last.top, box.top)
            if abs(box.left - last.right) < 1.1 * (top - bottom):
                runs[-1] = _Box(last.left, bottom, box.right, top)
                continue
        runs.append(box)
    return runs


def _order(runs: list[_Box], width: float) -> dict[str, float]:
    def is_long(run: _Box) -> bool:
        return run.right - run.left > 0.16 * width

    beside = [is_long(first) and is_long(then) for first, then in pairwise(runs) if _level(first, then)]
    backwards = sum(
        then.bottom > first.top and then.left < first.right and first.left < then.right
        for first, then in pairwise(filter(is_long, runs))
    )
    return {
        "interleaved": sum(beside) / (1 + len(runs)),
        "cells": beside.count(False) / (1 + len(runs)),
        "backwards": min(1.0, backwards / 2),
    }


def _ink(pdf_page: Any, frame: _Box, boxes: list[_Box], characters: int) -> dict[str, float]:
    width = frame.right - frame.left
    height = frame.top - frame.bottom
    scale = min((_THUMBNAIL_AREA / (width * height)) ** 0.5, 10_000 / max(width, height))
    # Unturned, because the boxes are.
    bitmap = pdf_page.render(scale, rotation=-pdf_page.get_rotation() % 360, grayscale=True)
    pixels = bitmap.to_numpy().reshape(bitmap.height, bitmap.width)
    pixels = np.pad(pixels, [(0, -side % _TILE) for side in pixels.shape], mode="edge")
    paper = pixels.reshape(-1, _TILE, pixels.shape[1]).max(axis=1)
    paper = paper.reshape(len(paper), -1, _TILE).max(axis=2)
    ink = pixels < (0.78 * paper).astype(np.uint8).repeat(_TILE, axis=0).repeat(_TILE, axis=1)
    for box in boxes:
        top = max(0, round(scale * (frame.top - box.top)) - 2)
        bottom = max(0, round(scale * (frame.top - box.bottom)) + 2)
        left = max(0, round(scale * (box.left - frame.left)) - 2)
        right = max(0, round(scale * (box.right - frame.left)) + 2)
        ink[top:bottom, left:right] = False
    # Print has many edges both ways, on paper. A rule has them one way, and a photograph has few.
    edges = [_tiled(ink ^ np.roll(ink, 1, axis)) for axis in (0, 1)]
    dim, bright = np.percentile(paper, (5, 95)).tolist()
    lettering = int(((np.minimum(*edges) > 0.09) & (_tiled(ink) < 0.7)).sum())
    profile = ink.sum(axis=1 - pdf_page.get_rotation() // 90 % 2).astype(float)
    return {
        "ink": scaled(float(ink.sum()) / 30, 3000),
        "lettering": scaled(lettering, 500),
        "unread": lettering / (2 + lettering + characters / _LETTERS_A_TILE),
        "rows": min(1.0, float(np.square(np.diff(profile)).sum() / (1 + np.square(profile).sum())) * 2),
        "shade": 1 - dim / max(1.0, bright),
    }


def _tiled(marks: NDArray[np.bool_]) -> NDArray[np.float64]:
    """Return the share of each tile that is marked."""
    bands = marks.reshape(-1, _TILE, marks.shape[1]).sum(axis=1, dtype=np.uint8)
    return np.asarray(bands.reshape(len(bands), -1, _TILE).sum(axis=2) / _TILE**2)
