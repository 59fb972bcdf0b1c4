"""Ships the orders that have come in."""
import signal
import threading

from database import transaction

stopping = threading.Event()
signal.signal(signal.SIGTERM, lambda *_: stopping.set())

while not stopping.wait(2):
    with transaction() as cursor:
        cursor.execute("UPDATE orders SET shipped_at = now() WHERE shipped_at IS NULL")
        if cursor.rowcount:
            print(f"Shipped {cursor.rowcount} orders")
