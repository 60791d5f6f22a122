"""Rerun the README's figures and store them in `results.json`. With `--readme`, write its table from
those."""

import re
import subprocess
import sys
from pathlib import Path
from typing import NamedTuple

from benchmarks.figures import stored_results

README = Path(__file__).parent.parent / "README.md"
_FIELD = re.compile(r"\{(\w+)\[[^}]*\}")


class Headline(NamedTuple):
    """A row of the README. Its cells are formatted with the stored results, and `section` has its method."""

    area: str
    section: str
    measure: str
    ours: str
    baseline: str
    condition: str

    @property
    def figures(self) -> list[str]:
        return list(dict.fromkeys(_FIELD.findall(" ".join(self))))

    @property
    def numbers(self) -> list[str]:
        """Each stored number in the row, as it is shown."""
        return [field[0].format(**stored_results()) for field in _FIELD.finditer(" ".join(self))]


HEADLINES = (
    Headline(
        "lp",
        "LP repair",
        "LP repair blames the right line first, and its repair restores the optimum",
        "{public_cause_right[details][own_suspect][0]:.0%}, {public_optimum_restored[value]:.0%}",
        "{public_cause_right[baseline]:.0%}, {public_optimum_restored[baseline]:.0%} "
        "for the best repair line by line",
        "44 mistakes planted in the data of public Pyomo programs. Of seven faults that people made, "
        "it finds {people_top_1[value]:.0f}, and a heuristic 5",
    ),
    Headline(
        "causal",
        "Causal experiment design",
        "Regret, the gap to the best yield, on two sets of measured reactions",
        "{lab_regret_suzuki[value]:.2f}, {lab_regret_aryl_amination[value]:.2f}",
        "{lab_regret_suzuki[baseline]:.2f}, {lab_regret_aryl_amination[baseline]:.2f} for BoTorch, both ties",
        "From an empty table. Of five measured sets it ties on four and loses on one. Where a simulation has "
        "mediators, its regret is {lab_regret_mediators_from_0[value]:.3f} to BoTorch's "
        "{lab_regret_mediators_from_0[baseline]:.3f}",
    ),
    Headline(
        "planning",
        "Planning",
        "Office requests that ran with the right calls",
        "{office_ran_rightly[value]:.0f}%, and {office_ran_wrongly[value]:.0f}% wrongly",
        "{office_ran_rightly[baseline]:.0f}% for a heuristic",
        "100 model-labelled requests over two unseen catalogues, with no LLM",
    ),
    Headline(
        "live",
        "Live decisions",
        "A live bandit's reward on digits",
        "{digits_reward[value]:.3f}",
        "{digits_reward[baseline]:.3f} for a tuned MABWiser",
        "The `kernel` learner, tuned on other orders of these digits. The default ties with MABWiser",
    ),
    Headline(
        "live",
        "Live decisions",
        "That bandit's speed, with its default learner",
        "{speed_over_mabwiser[value]:.1f}×",
        "MABWiser, in memory",
        "One thread, which waits for the disk at each reward",
    ),
    Headline(
        "documents",
        "Documents",
        "Tables in PDFs, by the F1 of neighbouring cells",
        "{documents_tables_f1[value]:.3f}",
        "{documents_tables_f1[baseline]:.2f} for pdfplumber",
        "Nine held-out documents of ICDAR 2013. The lead's interval includes zero, and scans do worse",
    ),
    Headline(
        "database",
        "Database tuning",
        "TPC-H's time with the advised indexes",
        "{tpch_time[value]:.3f}×",
        "Primary keys alone. The agent ties with greedy selection, the default",
        "Scale 0.05, where a few slow queries are most of the time. On a small shop's workload it is halved",
    ),
    Headline(
        "database",
        "Database tuning",
        "PostgreSQL's p95 latency",
        "{p95_over_tpe[value]:.2f}×",
        "That with Optuna's TPE, a tie",
        "One workload, from a poor start, which both cut to {p95_over_start[value]:.2f}×",
    ),
    Headline(
        "dispatch",
        "Dispatch",
        "Pipelines' mean completion time",
        "{pipeline_pools_saving[value]:.1%} below shortest expected delay",
        "A rule that prefers warm caches, a tie",
        "Generated pipelines on real process pools, whose jobs sleep. Plain jobs gain nothing there",
    ),
    Headline(
        "agents",
        "Agents",
        "PPO, DQN and SAC, in steps a second",
        "{speed_ppo[value]:.1f}×, {speed_dqn[value]:.1f}×, {speed_sac[value]:.1f}×",
        "Stable-Baselines3",
        "The same Python environments and settings, on one thread",
    ),
    Headline(
        "training",
        "Language models",
        "The speed of a GRPO step, with replies of 16 and 128 tokens",
        "{lm_step_speed_16[value]:.1f}×, {lm_step_speed_128[value]:.1f}×",
        "TRL",
        "SmolLM2-135M in float32, with prompts of 128 tokens, in under half of TRL's memory",
    ),
)


def table() -> str:
    rows = [("", "Proctor", "The strongest simple baseline", "Condition"), ("---", "--:", "---", "---")]
    rows += [(row.measure, row.ours, row.baseline, row.condition) for row in HEADLINES]
    return "".join(f"| {' | '.join(cells)} |\n" for cells in rows).format(**stored_results())


def write_readme() -> None:
    text = README.read_text("utf-8")
    README.write_text(
        re.sub(r"(?s)(## Figures\n.*?)^(\|[^\n]*\n)+", rf"\1{table()}", text, count=1, flags=re.M)
    )


def rerun(options: list[str]) -> None:
    for area in dict.fromkeys(row.area for row in HEADLINES):
        only = [f"--only={name}" for row in HEADLINES if row.area == area for name in row.figures]
        subprocess.run([sys.executable, "-m", f"benchmarks.{area}", "--store", *only, *options], check=True)


if __name__ == "__main__":
    if sys.argv[1:] != ["--readme"]:
        rerun(sys.argv[1:])
    write_readme()
