"""Runs the files in migrations/ that the database has not had yet, all or none of them."""
from pathlib import Path

from database import transaction

with transaction() as cursor:
    cursor.execute("CREATE TABLE IF NOT EXISTS migrations (name text PRIMARY KEY)")
    for path in sorted(Path(__file__).parent.glob("migrations/*.sql")):
        cursor.execute("INSERT INTO migrations VALUES (%s) ON CONFLICT DO NOTHING", [path.name])
        if cursor.rowcount:
            print(f"Running {path.name}")
            cursor.execute(path.read_text())
