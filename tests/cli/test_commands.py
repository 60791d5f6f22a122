import json
import subprocess
import sys

import pytest
import yaml

from proctor.pipeline.recipe import resolve
from proctor.runs.recipes import builtin_recipes, read_recipe
from tests.toys import small_recipe

TASK = "task: tests.toys:Aim\n"
BOMB = "a0: &a0 [x, x, x]\n" + "".join(f"a{n}: &a{n} [{f'*a{n - 1}, ' * 9}]\n" for n in range(1, 12))


def test_help_and_import_and_explain_do_not_load_torch():
    script = (
        "import sys, proctor, proctor.cli.main as cli\n"
        "proctor.Task, proctor.apps.lp.explain\n"
        "sys.argv = ['proctor', '--help']\n"
        "try: cli.main()\n"
        "except SystemExit: print('torch' in sys.modules)"
    )
    output = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout
    assert "lp" in output
    assert output.endswith("False\n")


@pytest.mark.parametrize("name", builtin_recipes())
def test_a_built_in_recipe_is_listed_printed_and_valid(proctor_command, name):
    assert name in [
        json.loads(line)["name"] for line in proctor_command("recipes", "--json").stdout.splitlines()
    ]
    printed = yaml.safe_load(proctor_command("recipes", name).stdout)
    overrides = {"task.reward": len} if name == "prompts" else {}
    overrides |= {"env": "CartPole-v1"} if printed.get("env", "") is None else {}
    assert resolve(printed, overrides, name, None).recipe.exam


def test_train_and_exam_print_one_json_line_and_number_their_runs(proctor_command, tmp_path):
    (tmp_path / "aim.yaml").write_text(yaml.safe_dump(small_recipe()))
    flags = "--debug", "--json", "--seed", 3, "--steps", 3, "--set", "cloning.learning_rate=3e-4"
    first, second = (json.loads(proctor_command("train", "aim.yaml", *flags).stdout) for _ in range(2))
    assert (first["run"], second["run"], first["problems"]) == ("runs/aim", "runs/aim-2", 6)
    recipe = read_recipe(tmp_path / "runs" / "aim" / "recipe.yaml")
    assert (recipe["seed"], recipe["grpo"]["steps"], recipe["cloning"]["learning_rate"]) == (3, 3, 3e-4)
    assert json.loads(proctor_command("train", "aim.yaml", *flags, "--resume").stdout) == second
    assert json.loads(proctor_command("exam", "runs/aim", "--json", "--workers", 1).stdout) == first
    assert "95% intervals" in proctor_command("exam", "runs/aim", "--workers", 1).stdout


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "is empty"),
        ("- a list", "not a set of 'key: value' lines"),
        ("task: [", "line 1: not valid YAML"),
        ("grpo:", "'task' is missing"),
        (TASK, "nothing to do"),
        (TASK + "gpro:", "unknown key 'gpro'; did you mean 'grpo'?"),
        (TASK + "grpo: {objective: {clip_hi: 1}}", "'grpo.objective.clip_hi'; did you mean 'clip_high'?"),
        (TASK + "stages: {guesser: {epoch: 1}}", "did you mean 'epochs'?"),
        (TASK + "stages: {gueser: }", "did you mean 'guesser'?"),
        (TASK + "grpo: {steps: -1}", "'grpo.steps' should be greater than 0"),
        (TASK + "grpo: {steps: yes}", "'grpo.steps' should be a number"),
        (TASK + "grpo: 5", "should be a section"),
        (TASK + "grpo:\ngrpo:", "line 3: not valid YAML: 'grpo' is given twice"),
        (TASK + "cloning:", "needs a 'demonstrations' section"),
        (TASK + "exam:\nlevels: [fwe]", "did you mean 'few'?"),
        (TASK + "exam:\nversion: 2", "'version'"),
        ("task: lp-repiar\nexam:", "did you mean 'lp-repair'?"),
        ("task: {name: lp-repair, model: x}\nexam:", "unknown key 'task.model'; did you mean 'models'?"),
        ("task: nowhere:Task\nexam:", "No module named 'nowhere'"),
        ("task: os:getcwd\nexam:", "not a subclass of proctor.Task"),
        ("task: tests.toys:Dice\ndemonstrations:", "has no expert()"),
        ("task: !!python/object/apply:os.getcwd []", "not valid YAML"),
        (BOMB, "more than 100,000 values"),
        ("task: " + "[" * 5000, "nested more than"),
    ],
    ids=lambda value: value[-30:],
)
def test_a_bad_recipe_exits_2_with_the_cause_and_starts_no_run(proctor_command, tmp_path, text, message):
    (tmp_path / "bad.yaml").write_text(text)
    result = proctor_command("train", "bad.yaml")
    assert (result.returncode, result.stdout) == (2, "")
    assert "bad.yaml" in result.stderr
    assert message in result.stderr
    assert not (tmp_path / "runs").exists()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["train", "lp-repar"], "did you mean 'lp-repair'?"),
        (["train", "lp-repair", "--set", "seed"], "write key=value"),
        (["train", "lp-repair", "--set", "batch.size=1"], "'batch' is a value"),
        (["train", "lp-repair", "--set", "task.models=nowhere"], "is not a folder"),
        (["train", "lp-repair", "--device", "tpu"], "not a device"),
        (["exam", "."], "not a run folder"),
    ],
)
def test_a_bad_argument_exits_2_with_the_cause(proctor_command, arguments, message):
    result = proctor_command(*arguments)
    assert result.returncode == 2
    assert message in result.stderr
