import json

import pytest

from proctor.apps.documents.data.survey_file import read_survey
from proctor.apps.documents.env import PageEnv
from proctor.apps.documents.policy.online import OnlineLearner
from proctor.apps.documents.policy.page_episode import ACTIONS, Constraint
from proctor.core.errors import InputError
from tests.conftest import ROOT


def test_a_page_is_rated_once_by_its_ticket_from_another_command(proctor_command):
    options = ["--pages", 1, "--learn", "store.db", "--json"]
    result = proctor_command("documents", "convert", ROOT / "examples" / "minutes.pdf", *options)
    ticket = json.loads(result.stdout)["pages"][0]["ticket"]
    answers = [proctor_command("documents", "rate", "store.db", ticket, 1, "--json") for _ in range(2)]
    assert [json.loads(answer.stdout)["stored"] for answer in answers] == [True, False]
    for arguments in (["store.db", "nonsense", 1], ["store.db", ticket, 90], ["other.db", ticket, 1]):
        assert proctor_command("documents", "rate", *arguments).returncode == 2


def test_a_rule_cannot_learn(tmp_path):
    with pytest.raises(InputError, match="cannot learn"):
        OnlineLearner(tmp_path / "store.db", "rule")


def test_ratings_teach_it_that_text_which_looks_right_is_wrong(tmp_path):
    """As on an archive whose embedded text is plausible and stale. The lesson survives a restart."""
    env, learner = PageEnv(), OnlineLearner(tmp_path / "store.db", "shipped")
    plain = [
        page for page in read_survey().pages["train"] if (page.kind, page.language) == ("plain", "english")
    ]
    stale = [page.model_copy(update={"accuracies": page.accuracies | {"text": 0.2}}) for page in plain]

    def play(count):
        accuracies = []
        for index in range(count):
            env.reset(options={"page": stale[index % len(stale)], "constraint": Constraint()})
            while (action := learner(env.episode)).startswith("try"):
                learner.tried(env.step(ACTIONS.index(action))[1], failed=False)
            accuracies.append(env.step(ACTIONS.index(action))[4]["metrics"]["accuracy"])
            learner.rate(learner.ticket(env.episode), accuracies[-1])
        return sum(accuracies) / count

    assert play(50) < 0.5
    play(700)
    learner.close()
    learner = OnlineLearner(tmp_path / "store.db", "shipped")
    assert play(50) > 0.8
    learner.close()
