import gzip
import json
import math
from collections import Counter

import numpy as np
import pytest

import proctor
from benchmarks.documents import replay
from benchmarks.documents_tables import replay as replay_tables
from proctor.apps.documents import Page
from proctor.apps.documents.data.survey_file import SHIPPED, read_survey, read_table_survey
from proctor.apps.documents.data.synthetic_pages import MIX, kind_at, synthetic_page
from proctor.apps.documents.env import PageEnv
from proctor.apps.documents.page_ranges import pages_in, parse_spans
from proctor.apps.documents.policy.loading import find_policy, find_table_policy, greedy
from proctor.apps.documents.policy.page_episode import (
    ACTIONS,
    RULES,
    Attempt,
    Constraint,
    PageEpisode,
    accuracy_reward,
)
from proctor.apps.documents.policy.table_episode import TABLE_ACTIONS, TABLE_RULES
from proctor.apps.documents.readers import embedded
from proctor.apps.documents.readers.inspection import inspect
from proctor.apps.documents.readers.page_features import PageFeatures, TextFeatures, text_features
from proctor.apps.documents.readers.text_accuracy import accuracy, normalise
from proctor.apps.documents.table_env import TableEnv
from proctor.core.errors import InputError
from proctor.core.splits import seeds_for


def test_accuracy_counts_words_in_order():
    assert accuracy("a b\nc d", "a b c d") == accuracy("", "") == 1
    assert accuracy("c d a b", "a b c d") == 0.5
    assert accuracy("a b", "a b c") == 0.8


def test_tidying_joins_broken_words_and_keeps_form_feeds_out():
    assert (
        normalise("\nof\ufb01ce re-\r\npairs, Anglo-\nSaxon \n\n\n\x03\f")
        == "office repairs, Anglo-Saxon\n\n\ufffd"
    )


@pytest.mark.parametrize(
    ("typed", "pages"),
    [
        ("2", [2]),
        ("4, 1 – 2;2", [1, 2, 4]),
        ("4-", [4, 5]),
        ("-2", [1, 2]),
        ("4-END", [4, 5]),
        ("5..99", [5]),
    ],
)
def test_ranges_as_people_type_them(typed, pages):
    assert pages_in(parse_spans(typed), 5) == pages


@pytest.mark.parametrize("typed", ["", "0", "-", "two", "1-2-3", "12345678901"])
def test_what_is_not_a_range_is_refused(typed):
    with pytest.raises(InputError, match="not a range"):
        parse_spans(typed)


def test_rewards_by_hand():
    episode = PageEpisode(PageFeatures(), Constraint(seconds=1))
    assert episode.add("layout", Attempt(TextFeatures(), 0.09, 100)) == pytest.approx(
        -0.04 * math.log(10) - 0.005
    )
    assert episode.add("ocr", Attempt(TextFeatures(), 0.99, 0, "late")) == pytest.approx(
        -0.04 * math.log(100) - 0.25
    )
    assert episode.allowed() == ["try text", "keep layout"]
    assert (accuracy_reward(0.9, 0.95), accuracy_reward(0.9, 0.9)) == (0.45, 0.95)


def test_a_learner_cannot_keep_nothing_from_a_scan_while_ocr_is_left():
    episode = PageEpisode(
        PageFeatures(unread=0.9), Constraint(), attempts={"text": Attempt(TextFeatures(), 0, 0)}
    )
    assert episode.allowed() == ["try layout", "try ocr", "try cleanup"]


@pytest.mark.parametrize(
    "text",
    [
        "委员会于三月四日召开会议，批准了冬季的账目，并同意在夏季之前修复北码头。",  # noqa: RUF001
        "اجتمعت لجنة الميناء في الرابع من مارس ووافقت على حسابات فصل الشتاء",
        "बंदरगाह समिति की बैठक चार मार्च को हुई और उसने खातों को मंजूरी दी",
        "Satamalautakunta kokoontui maaliskuussa ja hyväksyi talven tilinpäätöksen.",
    ],
)
def test_good_text_in_a_language_never_trained_on_is_kept(text):
    look = text_features(f"{text}\n" * 20)
    episode = PageEpisode(
        PageFeatures(characters=look.length), Constraint(), attempts={"text": Attempt(look, 0, 0)}
    )
    assert find_policy("shipped")(episode) == "keep text"


def test_the_survey_is_what_the_generator_and_the_readers_give(tmp_path):
    """So a change to either, without a new survey, fails here."""
    pages = [page for page in read_survey().pages["train"] if not page.document]
    assert Counter(page.kind for page in pages[:100]) == MIX
    for index in {kind_at("train", index): index for index in range(100)}.values():
        page, made = pages[index], synthetic_page(pages[index].kind, "train", index)
        (path := tmp_path / f"{index}.pdf").write_bytes(made.pdf)
        text = normalise(embedded.text(Page(path, 1)).text)
        assert inspect(Page(path, 1)).features == pytest.approx(page.clues, abs=0.03), page.kind
        assert text_features(text) == pytest.approx(page.attempts["text"].look, abs=0.01), page.kind
        assert accuracy(text, made.text) == pytest.approx(page.accuracies["text"], abs=0.01), page.kind


@pytest.mark.parametrize("split", ["train", "validation", "exam"])
def test_episodes_stay_within_their_split(split):
    env, own = PageEnv(), set(map(id, read_survey(SHIPPED).pages[split]))
    for seed in [0, None, None] if split == "train" else seeds_for(split, 3):
        env.reset(seed=seed)
        assert id(env._page) in own


def test_ocr_never_replaces_embedded_text_that_it_confirms_or_cannot_read():
    def allowed(confidence, **known):
        looks = {
            "text": TextFeatures(1),
            **dict.fromkeys(("ocr", "cleanup"), TextFeatures(1, confidence=confidence)),
        }
        attempts = {slot: Attempt(look, 0, 0) for slot, look in looks.items()}
        return PageEpisode(PageFeatures(1), Constraint(), attempts=attempts, **known).allowed()

    assert "keep ocr" in allowed(0.9)
    assert allowed(0.9, is_confirmed=True) == allowed(0.4) == ["try layout", "keep text"]


def test_a_real_document_is_in_one_split_of_both_surveys():
    splits = {
        (page.document, split)
        for survey in (read_survey(), read_table_survey())
        for split, pages in survey.pages.items()
        for page in pages
        if page.document
    }
    assert len(splits) == len(dict(splits)) == 27


def test_a_survey_of_version_1_still_trains(tmp_path):
    page = read_survey().pages["train"][0].model_dump(mode="json", exclude={"findings", "document"})
    (path := tmp_path / "old.json.gz").write_bytes(
        gzip.compress(json.dumps({"version": 1, "pages": {"train": [page]}}).encode())
    )
    assert PageEnv(path).reset(seed=0)[0].shape == (51,)


def test_the_table_policy_is_paid_the_f1_of_what_it_keeps():
    page = (
        read_table_survey().pages["train"][0].model_copy(update={"counts": {"ruled": (6, 8)}, "labelled": 12})
    )
    (env := TableEnv()).reset(options={"page": page})
    assert [env.step(TABLE_ACTIONS.index(f"{verb} ruled"))[1] for verb in ("try", "keep")] == [-0.005, 0.6]


def test_the_shipped_table_policy_beats_looking_only_for_grids():
    pages = read_table_survey().pages["validation"]
    generated = [page for page in pages if page.kind == "generated"]
    shipped, ruled = replay_tables([find_table_policy("shipped"), TABLE_RULES["ruled"]], generated)[:, 0]
    assert shipped > 0.9 > 0.6 > ruled


def test_the_truth_does_not_reach_an_observation():
    page, seen = read_survey().pages["train"][0], []
    for each in (page, page.model_copy(update={"kind": "", "accuracies": {}})):
        (env := PageEnv()).reset(options={"page": each, "constraint": Constraint()})
        seen.append([env.step(ACTIONS.index(f"try {slot}"))[0] for slot in page.attempts])
    assert np.array_equal(*seen)


def test_the_shipped_policy_is_as_accurate_as_the_best_strategy_in_far_less_of_its_surveyed_time():
    pages = [page for page in read_survey().pages["validation"] if page.document]
    accuracies, seconds, _ = replay([find_policy("shipped"), RULES["cleanup"]], pages).mean(axis=2)
    assert accuracies[0] >= 0.98 * accuracies[1]
    assert seconds[0] < 0.6 * seconds[1]


def test_a_short_training_beats_ocr_when_there_is_no_text():
    settings = {
        "n_envs": 8,
        "train_freq": 1,
        "gamma": 1,
        "learning_rate": 3e-3,
        "target_update_interval": 200,
    }
    agent = proctor.DQN(
        PageEnv, seed=0, schedule_steps=8000, schedule="linear", exploration_fraction=0.5, **settings
    )
    pages = read_survey().pages["validation"]
    learned, rule = replay([greedy(agent.learn(8000)), RULES["rule"]], pages)[0].mean(axis=1)
    assert learned > rule + 0.03


def test_the_recipe_gives_a_run_that_converts(proctor_command, tmp_path):
    trained = proctor_command("train", "documents", "--debug", "--out", "run", "--json")
    assert trained.returncode == 0
    assert "rule-cleanup" in trained.stdout
    (tmp_path / "a.pdf").write_bytes(synthetic_page("blank", "test", 1).pdf)
    result = proctor_command("documents", "convert", "a.pdf", "--policy", "run", "--seconds", 0.01, "--json")
    assert json.loads(result.stdout)["output"] == "a.txt"
