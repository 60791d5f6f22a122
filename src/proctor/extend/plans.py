"""This part of the extension API reads, checks and runs plans. Each name is imported on first use."""

from typing import TYPE_CHECKING

from proctor.core import lazy

if TYPE_CHECKING:
    from proctor.graphs.bindings import RESULTS as RESULTS, Binding as Binding, bindings_of as bindings_of
    from proctor.graphs.checking import (
        IGNORED_KEY as IGNORED_KEY,
        Signature as Signature,
        flaws_of as flaws_of,
        refuse_any as refuse_any,
        results_used as results_used,
    )
    from proctor.graphs.conditions import TESTS as TESTS
    from proctor.graphs.effects import (
        Effect as Effect,
        NoEffect as NoEffect,
        description_belies_name as description_belies_name,
        effect_of_name as effect_of_name,
        idempotent as idempotent,
        mark_of as mark_of,
        most_cautious as most_cautious,
        read_only as read_only,
        words_of as words_of,
        writes as writes,
    )
    from proctor.graphs.execution import (
        RunReport as RunReport,
        TaskReport as TaskReport,
        run_plan as run_plan,
        unrunnable as unrunnable,
    )
    from proctor.graphs.order import (
        among_leaves as among_leaves,
        lineage as lineage,
        longest_paths as longest_paths,
        precedence as precedence,
        seconds_of as seconds_of,
    )
    from proctor.graphs.plan import (
        MAX_DEPTH as MAX_DEPTH,
        MAX_TASKS as MAX_TASKS,
        Plan as Plan,
        PlanTask as PlanTask,
        read_plans as read_plans,
    )
    from proctor.graphs.references import escaped as escaped, references as references

__getattr__, __all__ = lazy.lazy_exports(__name__)
