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
        "The first suspect is the fault, in real LP models",
        "{real_top_1_unfamiliar[value]:.1%}",
        "{real_top_1_unfamiliar[baseline]:.1%} for a heuristic",
        "One planted wrong number. On seven faults that people made, it finds {people_top_1[value]:.0f}, "
        "and the heuristic 5",
    ),
    Headline(
        "causal",
        "Causal experiment design",
        "Regret after 20 experiments",
        "{regret_against_improvement[value]:.2f}",
        "{regret_against_improvement[baseline]:.2f} for expected improvement on the same model, a tie; "
        "{regret_against_random[baseline]:.2f} for random experiments",
        "Simulated worlds, each with 100 observations to begin with",
    ),
    Headline(
        "planning",
        "Planning",
        "Node-F1 and link-F1 of plans for UltraTool",
        "{unseen_ultratool_node_f1[value]:.1f}, {unseen_ultratool_link_f1[value]:.1f}",
        "{unseen_ultratool_node_f1[baseline]:.1f}, {unseen_ultratool_link_f1[baseline]:.1f} for a heuristic",
        "As shipped, with no training on that catalogue",
    ),
    Headline(
        "live",
        "Live decisions",
        "A Decider's reward on digits",
        "{digits_reward[value]:.3f}",
        "{digits_reward[baseline]:.3f} for a tuned MABWiser, a tie",
        "Default settings, with every reward sent at once",
    ),
    Headline(
        "live",
        "Live decisions",
        "A Decider's speed",
        "{speed_over_mabwiser[value]:.1f}×",
        "MABWiser, in memory",
        "One thread, which waits for the disk at each reward",
    ),
    Headline(
        "live",
        "Live decisions",
        "Words right in a PDF, and the time taken",
        "{documents_accuracy_ratio[value]:.0%}, in {documents_time_ratio[value]:.0%}",
        "Of the best single strategy's: OCR after clean-up",
        "Generated pages, two in five of which need OCR",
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
        "Jobs' mean completion time",
        "{traces_saving[value]:.1%} lower",
        "Shortest expected delay, which is the untrained network",
        "Simulated clusters of 2 to 12 nodes. On real process pools it is a tie",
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
        "Group training",
        "The speed of a GRPO step",
        "{lm_step_speed[value]:.1f}×",
        "TRL",
        "SmolLM2-135M in float32, with prompts and replies of 128 tokens",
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
