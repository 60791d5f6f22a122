import json

import numpy as np
import pytest
import torch
from safetensors.torch import save_file
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from proctor import InputError
from proctor.runs.folder import RunFolder
from proctor.runs.metrics import MetricLog, read_metrics
from proctor.runs.serialization import load_data, save_data


def test_nested_data_comes_back_as_it_went_in(tmp_path):
    view = np.arange(6).reshape(2, 3).T
    data = {
        0: ("text", None, 0.1),
        "a/b": view,
        "a": {"b": np.zeros((0, 2))},
        "tensor": [torch.ones(2), True],
    }
    save_data(tmp_path / "data", data)
    np.testing.assert_equal(load_data(tmp_path / "data") | {"tensor": 0}, data | {"tensor": 0})
    assert torch.equal(load_data(tmp_path / "data")["tensor"][0], torch.ones(2))


def test_damaged_and_newer_files_are_refused(tmp_path):
    save_data(tmp_path / "cut", np.zeros(100))
    (tmp_path / "cut").write_bytes((tmp_path / "cut").read_bytes()[:-9])
    save_file({}, tmp_path / "new", {"proctor": json.dumps({"format": 99})})
    with pytest.raises(InputError, match="damaged"):
        load_data(tmp_path / "cut")
    with pytest.raises(InputError, match="format 99"):
        load_data(tmp_path / "new")


def test_the_log_forgets_a_torn_line_and_rewound_steps_in_tensorboard_too(tmp_path):
    log = MetricLog(tmp_path)
    for step in range(4):
        log.append("grpo", step, {"reward": step / 2})
    with log.path.open("a") as file:
        file.write('{"stage": "gr')
    MetricLog(tmp_path).rewind("grpo", 1)
    assert [row.step for row in read_metrics(tmp_path)] == [0, 1]
    events = EventAccumulator(str(tmp_path / "tensorboard")).Reload().Scalars("grpo/reward")
    assert [(event.step, event.value) for event in events] == [(0, 0.0), (1, 0.5)]


def test_two_writers_cannot_hold_one_run(tmp_path):
    second = RunFolder(tmp_path).writing(resume=True)
    with (
        RunFolder(tmp_path).writing(resume=False),
        pytest.raises(InputError, match="another process"),
        second,
    ):
        pass
