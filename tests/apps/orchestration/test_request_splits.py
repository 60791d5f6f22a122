import copy

import numpy as np
import pandas as pd
import pytest

from proctor import InputError
from proctor.apps.orchestration import sample
from proctor.apps.orchestration.env import rehearsal
from proctor.apps.orchestration.modules import identity_of


def splits_of(monkeypatch, requests):
    monkeypatch.setattr(sample, "requests", requests)
    env = rehearsal(f"{sample.__name__}:orchestrator", f"{sample.__name__}:requests")
    return {split: {repr(each.payload) for each in own} for split, own in env.requests.items()}


def test_a_request_has_one_split_however_often_and_among_whatever_it_is_listed(monkeypatch):
    first, more = sample.requests[:100], sample.requests[100:200]
    before = splits_of(monkeypatch, first + copy.deepcopy(first))
    after = splits_of(monkeypatch, more + first)
    assert not before["exam"] & (before["train"] | before["validation"])
    assert all(before[split] <= after[split] for split in before)
    with pytest.raises(InputError, match="none of the requests falls"):
        splits_of(monkeypatch, first[:1] * 20)


class Order:
    def __init__(self, count):
        self.count = count


@pytest.mark.parametrize(
    "make", [Order, lambda n: np.r_[np.zeros(2000), n, np.zeros(2000)], lambda n: pd.DataFrame({"a": [n]})]
)
def test_a_payload_is_known_by_its_content(make):
    one, same, other = make(1), make(1), make(2)
    assert identity_of(one) == identity_of(same) != identity_of(other)
    assert identity_of({"a": one, "b": 0}) == identity_of({"b": 0, "a": same})
