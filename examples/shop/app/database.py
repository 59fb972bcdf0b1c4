"""The way to PostgreSQL. The class `app` sets DATABASE_URL."""
import os
from contextlib import closing, contextmanager

import psycopg2


@contextmanager
def transaction():
    """Logs in anew each time, which is simple and enough for a small shop."""
    with closing(psycopg2.connect(os.environ["DATABASE_URL"], connect_timeout=5)) as connection:
        with connection, connection.cursor() as cursor:
            yield cursor
