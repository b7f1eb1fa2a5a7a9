"""Runs in an adapter's environment. Reads a target and statements as JSON, and prints each one's rows or error."""

import json
import sys


def connect(target):
    if target["type"] == "trino":
        import trino

        return trino.dbapi.connect(target["host"], target["port"], target["user"], catalog=target["database"])
    if target["type"] == "spark":
        from pyhive import hive

        return hive.connect(target["host"], target["port"], username=target["user"])
    if target["type"] == "snowflake":
        import snowflake.connector

        return snowflake.connector.connect(**{key: value for key, value in target.items() if key != "type"})
    from google.auth.credentials import AnonymousCredentials
    from google.cloud import bigquery
    from google.cloud.bigquery import dbapi

    options = {"api_endpoint": target["api_endpoint"]}
    return dbapi.connect(bigquery.Client(target["database"], AnonymousCredentials(), client_options=options))


def answer(cursor, sql):
    try:
        cursor.execute(sql)
        rows = [list(row) for row in cursor.fetchall()] if cursor.description else []
    except Exception as error:  # noqa: BLE001 Each driver has its own.
        return {"error": str(error)}
    return {"columns": [each[0] for each in cursor.description or ()], "rows": rows}


if __name__ == "__main__":
    target, statements = json.load(sys.stdin)
    cursor = connect(target).cursor()
    json.dump([answer(cursor, sql) for sql in statements], sys.stdout, default=str)
