"""The commands `proctor documents convert`, `rate` and `survey` are defined here."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from proctor import InputError
from proctor.extend import (
    AsJson,
    check_new,
    did_you_mean,
    each_input,
    note,
    pairs,
    progress,
    say,
    say_json,
    unused_path,
    write_atomically,
)

if TYPE_CHECKING:
    from proctor.apps.documents.results import Conversion

app = typer.Typer(help="Convert PDFs to text, Markdown or JSON.", no_args_is_help=True, rich_markup_mode=None)

Plugs = Annotated[
    list[str] | None,
    typer.Option(
        "--plug",
        metavar="SLOT=STRATEGY",
        help="Plug in another strategy, as in cleanup=marker@venv/bin/python.",
    ),
]
_LONG = 5
_SUFFIXES = {"text": ".txt", "markdown": ".md", "json": ".json"}


@app.command()
def convert(
    files: Annotated[list[str], typer.Argument(metavar="PDF...")],
    out: Annotated[Path, typer.Option(metavar="DIR", help="The folder to write into.")] = Path(),
    form: Annotated[str, typer.Option("--format", metavar="FORMAT", help="text, markdown or json.")] = "text",
    pages: Annotated[str | None, typer.Option(metavar="RANGE", help="Such as 3 or 1-4,7,10-.")] = None,
    language: Annotated[str, typer.Option(metavar="CODE", help="For OCR: eng, de, deu+eng, ...")] = "eng",
    quality: Annotated[float, typer.Option(help="The share of words to get right.")] = 0.95,
    seconds: Annotated[float | None, typer.Option(help="The most that a page may take.")] = None,
    deadline: Annotated[float | None, typer.Option(help="Seconds after which a strategy is killed.")] = None,
    password: Annotated[str, typer.Option(envvar="PROCTOR_PDF_PASSWORD", show_default=False)] = "",
    policy: Annotated[
        str, typer.Option(help="shipped, a run, rule, rule-cleanup, text, layout, ocr or cleanup.")
    ] = "shipped",
    tables: Annotated[str, typer.Option(help="both, ruled, aligned, shipped or a run.")] = "both",
    plugs: Plugs = None,
    learn: Annotated[str | None, typer.Option(metavar="STORE", help="Go on learning in this store.")] = None,
    as_json: AsJson = False,
) -> None:
    """Write NAME.txt, .md or .json for each file, reading each page in the cheapest way that is good
    enough."""
    from proctor.apps.documents.converter import Converter
    from proctor.apps.documents.page_ranges import parse_spans

    parse_spans(pages)
    form = {"txt": "text", "md": "markdown"}.get(form.lower(), form.lower())
    if form not in _SUFFIXES:
        raise InputError(f"there is no format '{form}'; {did_you_mean(form, _SUFFIXES)}")
    if out.exists() and not out.is_dir():
        raise InputError(f"{out}: is a file; --out names a folder")
    converter = Converter(
        quality=quality,
        seconds=seconds,
        language=language,
        policy=policy,
        tables=tables,
        plugs=pairs("--plug", plugs, "SLOT=STRATEGY, as in cleanup=marker"),
        deadline=deadline,
        learn=learn,
    )

    def one(file: str) -> bool:
        try:
            with _bar(Path(file).name) as on_page:
                result = converter.convert(file, pages, password=password, on_page=on_page)
            _warn(result)
            if not any(page.text or not page.unread for page in result.pages) and converter.lack:
                raise InputError(f"{file}: nothing could be read, because {converter.lack}")
            write_atomically(
                output := unused_path(out, result.path.stem, _SUFFIXES[form]), getattr(result, form)
            )
        except (InputError, OSError) as error:
            if as_json:
                say_json({"file": file, "status": "failed", "error": str(error), "output": None})
            raise
        if as_json:
            say_json(result.record() | {"output": str(output)})
        else:
            say(f"{result} -> {output}")
            for page in result.pages if learn else ():
                say(f"  page {page.number}: ticket {page.ticket}")
        return result.complete

    with converter:
        if converter.lack:
            note(f"warning: there will be no OCR, because {converter.lack}")
        raise typer.Exit(each_input(files, one))


@app.command()
def rate(
    store: Annotated[Path, typer.Argument(help="The store that `convert --learn` was given.")],
    ticket: Annotated[str, typer.Argument(help="The page's ticket.")],
    accuracy: Annotated[float, typer.Argument(help="The share of its words that were right.")],
    policy: Annotated[str, typer.Option(help="The run that the store began from, if it did.")] = "shipped",
    as_json: AsJson = False,
) -> None:
    """Tell the learner how well a page was read."""
    from proctor.apps.documents.policy.online import OnlineLearner

    if not store.is_file():
        raise InputError(f"{store}: no such store; `proctor documents convert --learn STORE` makes one")
    with closing(OnlineLearner(store, policy)) as learner:
        stored = learner.rate(ticket, accuracy)
    if as_json:
        say_json({"ticket": ticket, "stored": stored})
    else:
        say("Rated." if stored else "That page was rated before, or its decision is no longer kept.")


@app.command()
def survey(
    out: Annotated[Path, typer.Argument(metavar="OUT.json.gz")],
    count: Annotated[
        int, typer.Option(min=6, max=100_000, help="Pages. A half train, a third is the exam.")
    ] = 600,
    pdfs: Annotated[
        list[Path] | None,
        typer.Option("--pdf", metavar="PDF", help="Also survey this digital PDF's pages, and scans of them."),
    ] = None,
    plugs: Plugs = None,
    as_json: AsJson = False,
) -> None:
    """Run every strategy on pages of known text, for the recipe `documents` to train on."""
    from proctor.apps.documents.readers.strategies import require_extra

    require_extra("reportlab")
    from proctor.apps.documents.data import record
    from proctor.apps.documents.readers.worker_pool import ReaderPool

    check_new(out, [".gz"])
    with closing(ReaderPool(pairs("--plug", plugs, "SLOT=STRATEGY, as in cleanup=marker"))) as pool:
        recorded = record.survey(pool, count, pdfs or ())
    recorded.write(out)
    count = sum(map(len, recorded.pages.values()))
    if as_json:
        say_json({"pages": count, "output": str(out)})
    else:
        say(f"Surveyed {count:,} pages in {out}")


@contextmanager
def _bar(title: str) -> Iterator[Callable[[int, int], None]]:
    """Yield a callback that shows a progress bar, if the document has more than a few pages."""
    with ExitStack() as stack:
        bars: list[Callable[[int, str], None]] = []

        def on_page(done: int, total: int) -> None:
            if total > _LONG:
                bars[:] = bars or [stack.enter_context(progress(title, total))]
                bars[0](1, "")

        yield on_page


def _warn(result: "Conversion") -> None:
    numbers = defaultdict(list)
    for page in result.pages:
        if trouble := page.unread or page.doubt:
            numbers[trouble].append(str(page.number))
    for trouble, own in numbers.items():
        note(f"warning: {result.path}: page{'s' * (len(own) > 1)} {', '.join(own)}: {trouble}")
