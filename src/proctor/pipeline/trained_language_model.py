"""The language model that a run trained, which is asked in the way that its task asked it."""

import json
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from proctor.core.errors import InputError
from proctor.core.parallel import distributed
from proctor.core.policy import Policy
from proctor.core.task import Task
from proctor.core.text import Reply, as_request, with_instructions
from proctor.lm.prompts.conversation import Conversation
from proctor.lm.prompts.task import Prompts
from proctor.lm.prompts.tools import Toolbox
from proctor.pipeline.trained_policy import TrainedPolicy
from proctor.runs.atomic import write_atomically
from proctor.runs.folder import RunFolder
from proctor.runs.formats import check_format
from proctor.runtime.text_task import TextTask

FORMAT = 1
_FILE = "prompting.json"
_MAX_TOOL_TURNS = 20


@distributed.on_rank_zero
def keep_prompting(run: RunFolder, task: Task[Any]) -> None:
    """Write what the task adds to every prompt, so that the model can be used without the task."""
    kept: dict[str, Any]
    if isinstance(task, Prompts):
        kept = {"instructions": task.instructions, "request": task.request}
    elif isinstance(task, TextTask):
        schema = task.view.schema if task.is_constrained else None
        kept = {"instructions": task.view.instructions, "request": {"schema": schema} if schema else {}}
    else:
        return
    write_atomically(run.path / _FILE, json.dumps({"format": FORMAT, **kept}, indent=1))


class TrainedLanguageModel(TrainedPolicy):
    def __init__(self, policy: Policy, run: RunFolder) -> None:
        super().__init__(policy)
        path = run.path / _FILE
        try:
            self._kept: dict[str, Any] = (
                json.loads(path.read_bytes()) if path.exists() else {"format": FORMAT}
            )
        except ValueError as error:
            raise InputError(f"{path}: damaged ({error})") from None
        check_format(path, self._kept.get("format"), FORMAT)

    def act(
        self,
        observation: Any,
        deterministic: bool = True,
        *,
        action_mask: Any = None,
        choices: Sequence[str] | None = None,
        schema: Mapping[str, Any] | None = None,
        tools: Sequence[Callable[..., Any]] = (),
    ) -> Any:
        """Reply to text or to messages, under the task's instructions and constraint.

        Given `tools`, the model's calls are run until it answers. Without them, a model that was trained with
        tools leaves its calls in the reply's `message`.
        """
        given = as_request(observation)
        toolbox = Toolbox(tools, None)
        request: Any = {**self._kept.get("request", {}), **given}
        request["messages"] = with_instructions(given["messages"], self._kept.get("instructions"))
        if choices is not None or schema is not None:
            request.pop("choices", None)
            request |= {"schema": schema} if choices is None else {"choices": choices}
        request |= {"tools": toolbox.schemas} if tools else {}
        conversation = Conversation(request, _MAX_TOOL_TURNS if tools else 0)
        while True:
            reply: Reply = super().act(conversation.next_request(), deterministic)
            results = toolbox.run(conversation.calls_in(reply))
            conversation.add(reply, results)
            if not results:
                return reply
