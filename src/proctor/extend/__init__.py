"""This is the extension API, which applications and plug-ins use. Each name is imported on first use."""

from typing import TYPE_CHECKING

from proctor.core import lazy

if TYPE_CHECKING:
    from proctor.core.episode import Turn as Turn
    from proctor.core.errors import did_you_mean as did_you_mean
    from proctor.core.imports import import_named as import_named
    from proctor.core.lazy import lazy_exports as lazy_exports, require as require
    from proctor.core.nets.device import one_blas_thread as one_blas_thread
    from proctor.core.nets.distributions import MASKED as MASKED
    from proctor.core.nets.networks import head as head, mlp as mlp
    from proctor.core.nets.observations import Batch as Batch, collate as collate
    from proctor.core.nets.sentence_encoder import SentenceEncoder as SentenceEncoder
    from proctor.core.policy import NetworkPolicy as NetworkPolicy
    from proctor.core.secrets import (
        database_address as database_address,
        expand_variables as expand_variables,
        without_secrets as without_secrets,
    )
    from proctor.core.settings import Settings as Settings
    from proctor.core.splits import (
        ProblemRef as ProblemRef,
        digest as digest,
        generator as generator,
        sample_problems as sample_problems,
        split_of as split_of,
        split_of_seed as split_of_seed,
    )
    from proctor.core.task import ScriptedPolicy as ScriptedPolicy, Split as Split
    from proctor.exam.bootstrap import contrast as contrast, holm as holm
    from proctor.exam.evaluator import evaluate_task as evaluate_task
    from proctor.exam.results import Exam as Exam
    from proctor.exam.statistics import Estimate as Estimate, estimate as estimate
    from proctor.live.decider import UNLOGGED as UNLOGGED
    from proctor.live.http.access import is_loopback as is_loopback, read_key as read_key
    from proctor.live.http.serving import (
        Refusal as Refusal,
        authorised as authorised,
        json_body as json_body,
        new_application as new_application,
        serve_forever as serve_forever,
    )
    from proctor.live.log.store import Store as Store
    from proctor.live.values.features import hashed as hashed, words_of as words_of
    from proctor.ops.gaussian_process import GaussianProcess as GaussianProcess, Kernel as Kernel
    from proctor.runs.atomic import (
        check_new as check_new,
        drafting as drafting,
        unused_path as unused_path,
        write_atomically as write_atomically,
    )
    from proctor.runs.folder import RunFolder as RunFolder
    from proctor.runs.formats import check_format as check_format
    from proctor.runs.io.table_cells import GAPS as GAPS, find_name as find_name, numbers as numbers
    from proctor.runs.io.table_reader import (
        Table as Table,
        read_table as read_table,
        rows_named as rows_named,
    )
    from proctor.runs.io.table_writer import write_table as write_table
    from proctor.runs.io.text import decode as decode, read_bytes as read_bytes, read_text as read_text
    from proctor.runs.io.yaml_json import parse_json as parse_json, read_document as read_document
    from proctor.runs.recipes import validate as validate
    from proctor.runs.ui.cli_options import (
        AsJson as AsJson,
        Decimal as Decimal,
        cores as cores,
        pairs as pairs,
    )
    from proctor.runs.ui.plot_style import BLUE as BLUE, GREY as GREY, ORANGE as ORANGE, STYLE as STYLE
    from proctor.runs.ui.terminal import (
        each_input as each_input,
        note as note,
        progress as progress,
        say as say,
        say_json as say_json,
    )
    from proctor.runs.weights import (
        find_weights as find_weights,
        load_network as load_network,
        read_weights as read_weights,
    )

__getattr__, __all__ = lazy.lazy_exports(__name__)
