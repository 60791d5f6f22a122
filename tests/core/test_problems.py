import pytest

from proctor import InputError
from proctor.core.nets.device import choose_device
from proctor.core.splits import sample_problems
from tests.toys import Dice


def drawn(task, split):
    return {ticket.draw(task) for ticket in sample_problems(split, task.levels, 400)}


def test_splits_share_no_problem_even_where_there_are_few():
    train, validation, exam = (drawn(Dice(), split) for split in ("train", "validation", "exam"))
    assert len(train) + len(validation) + len(exam) == len(train | validation | exam) == 60


def test_a_task_with_too_few_problems_for_an_exam_says_so():
    with pytest.raises(InputError, match="too few distinct problems"):
        for split in ("train", "exam"):
            drawn(Dice(faces=1), split)


def test_a_longer_stream_begins_with_the_shorter_one_and_balances_levels():
    short, long = (sample_problems("exam", ["a", "b"], count, 7) for count in (4, 10))
    assert long[:4] == short
    assert [ticket.level for ticket in long].count("a") == 5


@pytest.mark.parametrize(("name", "message"), [("gpu", "not a device"), ("cuda:99", "no device 'cuda:99'")])
def test_an_absent_device_is_refused(name, message):
    with pytest.raises(InputError, match=message):
        choose_device(name)
