from dbtol.cli import run

run()
