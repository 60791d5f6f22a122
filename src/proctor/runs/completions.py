"""A run's `completions` folder, with a JSONL file for each step of what a language model wrote and earned."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from proctor.core.episode import Episode, Group
from proctor.core.parallel import distributed
from proctor.core.secrets import redacted
from proctor.core.text import as_request
from proctor.runs.atomic import write_atomically

FORMAT = 1
_SHOWN = 3000


@distributed.on_rank_zero
def write_completions(run: Path, step: int, groups: Sequence[Group]) -> None:
    """Write a line for each group, with its prompt and its completions."""
    records = (
        {
            "format": FORMAT,
            "step": step,
            "prompt": _text(as_request(group.episodes[0].turns[0].observation)["messages"]),
            "completions": list(map(_record, group.episodes)),
        }
        for group in groups
    )
    lines = "".join(redacted(json.dumps(record, default=str)) + "\n" for record in records)
    write_atomically(run / "completions" / f"{step:06}.jsonl", lines)


def sample_completions(run: Path) -> list[dict[str, Any]]:
    """Return, of the first, a middle and the last step, the two ends of the group whose rewards differ
    most."""
    files = sorted((run / "completions").glob("[0-9]*.jsonl"))
    samples = []
    for file in dict.fromkeys(files[:1] + files[len(files) // 2 :][:1] + files[-1:]):
        groups = list(map(json.loads, file.read_bytes().splitlines()))
        for group in groups:
            ranked = sorted(group["completions"], key=_reward, reverse=True)
            group["completions"] = [
                each | {"completion": each["completion"][:_SHOWN]} for each in (ranked[0], ranked[-1])
            ]
            group["prompt"] = group["prompt"][-_SHOWN:]
        samples.append(
            max(groups, key=lambda group: _reward(group["completions"][0]) - _reward(group["completions"][1]))
        )
    return samples


def _record(episode: Episode) -> dict[str, Any]:
    first, *later = episode.turns
    parts = [str(first.action)]
    for turn in later:
        messages = as_request(turn.observation)["messages"]
        parts += [
            _text(messages if isinstance(messages, str) else messages[-1:]),
            f"assistant: {turn.action}",
        ]
    return {
        **episode.details,
        "completion": "\n".join(parts),
        "reward": episode.reward if episode.is_scored else None,
        "rewards": dict(episode.rewards),
        "success": episode.success,
        "cut_off": any(turn.cut for turn in episode.turns),
    }


def _reward(record: dict[str, Any]) -> float:
    return float(record["reward"] or 0.0)


def _text(messages: Any) -> str:
    if isinstance(messages, str):
        return messages
    return "\n".join(
        f"{each['role']}: {each.get('content') or each.get('tool_calls', '')}" for each in messages
    )
