from pathlib import Path

import psycopg
import pytest

from proctor.apps.database.workload import SQL, read_workload
from tests import servers


@pytest.mark.parametrize("setting", ["log_min_duration_statement=0", "log_statement=all"])
def test_every_format_of_a_real_log_gives_the_same_workload(postgres, setting):
    settings = [setting, "logging_collector=on", "log_destination=stderr,csvlog,jsonlog"]
    with servers.postgres(settings=settings) as url, psycopg.connect(url, autocommit=True) as connection:
        connection.execute("CREATE TABLE t (a text, b int)")
        for _ in range(2):
            connection.execute('SELECT "a"\n\tFROM t WHERE a = %s AND b = %s', ["it's, $2 = '\nLOG:  x", 4])
        connection.execute("BEGIN; /* app */ UPDATE t SET a = ';'; COMMIT")
        with pytest.raises(psycopg.Error):
            connection.execute("SELEC nothing")
        connection.execute("SELECT pg_sleep(0.3)")
        folder = Path(connection.execute("SHOW data_directory").fetchone()[0], "log")
        found = [[query.text for query in read_workload(path, SQL)] for path in folder.iterdir()]
    select = "SELECT \"a\"\n\tFROM t WHERE a = 'it''s, $2 = ''\nLOG:  x' AND b = '4'"
    assert found == [[select, select, "UPDATE t SET a = ';'"]] * 3
