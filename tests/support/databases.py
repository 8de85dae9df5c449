"""Writing to the three kinds of database."""

import sqlite3
from contextlib import closing


def execute(address, *statements):
    address = str(address)
    if address.startswith("postgresql"):
        import psycopg

        connection = psycopg.connect(address)
    elif address.endswith(".duckdb"):
        import duckdb

        connection = duckdb.connect(address)
    else:
        connection = sqlite3.connect(address)
    with closing(connection):
        for statement in statements:
            connection.execute(statement)
        connection.commit()
