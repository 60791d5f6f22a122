"""Train decision policies against a verifier, and believe only what passes an exam."""

from typing import TYPE_CHECKING

from proctor import apps as apps
from proctor.core.lazy import lazy_exports

if TYPE_CHECKING:
    from proctor.agents.agent import Agent as Agent, Transition as Transition
    from proctor.agents.algorithms.a3c import A3C as A3C
    from proctor.agents.algorithms.ddpg import DDPG as DDPG, TD3 as TD3
    from proctor.agents.algorithms.dqn import DQN as DQN
    from proctor.agents.algorithms.options import Options as Options
    from proctor.agents.algorithms.ppo import PPO as PPO
    from proctor.agents.algorithms.pqn import PQN as PQN
    from proctor.agents.algorithms.recurrent_ppo import RecurrentPPO as RecurrentPPO
    from proctor.agents.algorithms.sac import SAC as SAC
    from proctor.agents.callbacks import KeepBest as KeepBest
    from proctor.core.episode import Episode as Episode, Group as Group
    from proctor.core.errors import InputError as InputError
    from proctor.core.policy import Policy as Policy
    from proctor.core.spaces import Candidates as Candidates, Choice as Choice
    from proctor.core.task import Stage as Stage, Task as Task
    from proctor.core.text import TextView as TextView
    from proctor.exam.report.comparison_files import compare as compare
    from proctor.live.decider import Decider as Decider
    from proctor.live.values.records import Decision as Decision
    from proctor.ops.objective import Objective as Objective
    from proctor.pipeline.ablation import ablate as ablate
    from proctor.pipeline.api import examine as examine, load as load, train as train
    from proctor.runs.journal import Alert as Alert

# This keeps `import proctor` from importing torch.
__getattr__, __all__ = lazy_exports(__name__)
