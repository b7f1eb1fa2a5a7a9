"""We read `.env` as the dbt in use does. dbt itself says what each file gave it."""

import json
import re
import subprocess

import pytest

from dbtol.dbt.installed_version import inspect
from dbtol.dbt.project.dotenv_file import dbt_environment
from scripts.environments import bin_folder
from tests.support.workspace import Workspace

# dbt Core v2 reads on after each of these. `@` stands for a name.
READ = [
    '@="${HOME}"/data',
    '@=--label="two words"',
    "@='a b'\"c d\"e",
    "@=it\\'s\\ \\$5",
    '@="say \\"hi\\"\\n\\\\"',
    "@='${HOME} \\n'",
    "@=$SHELLS/x-$SHELLS_y-${SHELLS}$SHELLS$",
    "@=$SHELLS and",
    "@=${UNSET:-fallback}",
    '@="first\nsecond=2\n# third"',
    "@='first\nsecond'",
    "@=a#b # it's a comment",
    '@="a # b"\t# comment',
    "@=",
    "@= # nothing",
    "@=#nothing",
    "  export   @ = spaced  ",
    "@=first\n@=second",
    "@=a=b=c\r",
    "@=Ångström",
    "# don't\n\n   # nor this\n@=1",
    '@=\'{"user": "a", "port": 1}\'',
    "with.dot=1\n@=1",
    "SHELLS=lost\n@=${SHELLS}",
]
# It stops at these, or takes later lines for a part of them.
STOPPING = [
    "@=two words",
    "@",
    "@=C:\\data",
    '@="open',
    '@="$SHELLS"',
    "@=${OPEN",
    "1st=a",
    "@=a  # it's",
    "@='C:\\'",
]


def seen_by_both(tmp_path, dbt, entries, start=""):
    text = "".join(entry.replace("@", f"V{number}") + "\n" for number, entry in enumerate(entries))
    names = [f"V{number}" for number in range(len(entries))]
    show = f"{{% for name in {names} %}}{{{{ print('SAW ' ~ tojson([env_var(name, 'unset')])) }}}}{{% endfor %}}"
    space = Workspace(tmp_path, dbt).with_project({"macros/show.sql": f"{{% macro show() %}}{show}{{% endmacro %}}"})
    (space.project / ".env").write_bytes((start + text).encode())
    path, shell = str(bin_folder(dbt) / "dbt"), space.environment(SHELLS="won")
    said = subprocess.check_output([path, "run-operation", "show"], cwd=space.project, env=shell, text=True)
    ours = dbt_environment(inspect(path), shell, space.project)
    theirs = [json.loads(each)[0] for each in re.findall(r"SAW (\[.*\])", said)]
    return dict(zip(entries, (ours.get(name, "unset") for name in names), strict=True)), dict(
        zip(entries, theirs, strict=True)
    )


def test_the_entries_that_v2_reads(tmp_path):
    ours, theirs = seen_by_both(tmp_path, "v2", READ, start="\ufeff")
    assert ours == theirs and "unset" not in theirs.values()


@pytest.mark.slow
@pytest.mark.parametrize("entry", STOPPING)
def test_the_entries_at_which_v2_stops(tmp_path, entry):
    ours, theirs = seen_by_both(tmp_path, "v2", ["@=before", entry, "@=after"])
    assert ours == theirs and theirs["@=after"] == "unset"


@pytest.mark.slow
def test_every_entry_on_1_12(tmp_path):
    ours, theirs = seen_by_both(tmp_path, "1.12", [*READ, *STOPPING, "@=after"], start="\ufeff")
    assert ours == theirs and theirs["@=after"] == "after"


@pytest.mark.parametrize("entry", [READ[0], *(pytest.param(each, marks=pytest.mark.slow) for each in STOPPING[:4:3])])
def test_no_entry_hides_a_later_secret(tmp_path, entry):
    secrets = {"DBT_ENV_SECRET_KEY": "s3cr3t-Below-1", "CRM_PASSWORD": "s3cr3t-Below-2"}
    lines = [entry.replace("@", "DATA_DIR"), *(f"{name}={value}" for name, value in secrets.items())]
    model = f"select {tuple(secrets.values())} as pair"
    space = Workspace(tmp_path, "v2").with_project({".env": "\n".join(lines), "models/a.sql": model})
    done = space.run("run")
    assert done.code == 0 and "as pair" in str(done.events)
    assert "s3cr3t" not in str(done.events) + space.all_we_wrote()
