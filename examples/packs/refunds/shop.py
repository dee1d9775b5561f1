"""The refund pack's tools, over a small shop in shop.db, which is made in the current folder."""

import sqlite3
from contextlib import closing

from wardian import Agent, Context, tool

SHOP = """
CREATE TABLE IF NOT EXISTS orders (id TEXT PRIMARY KEY, item TEXT, paid REAL, days_since_delivery INTEGER);
CREATE TABLE IF NOT EXISTS refunds (order_id TEXT PRIMARY KEY REFERENCES orders, amount REAL, key TEXT);
INSERT OR IGNORE INTO orders VALUES
    ('A-100', 'Glass case', 180, 3), ('A-101', 'Maidenhair fern', 14.5, 9), ('A-102', 'Orchid', 42, 75);
PRAGMA foreign_keys = ON;
"""


def query(sql, *values):
    with closing(sqlite3.connect("shop.db")) as db, db:
        db.executescript(SHOP)
        db.row_factory = sqlite3.Row
        return [dict(row) for row in db.execute(sql, values)]


@tool(effect="read")
def find_order(order: str) -> dict:
    """Look an order up."""
    found = query(
        "SELECT orders.*, amount AS refunded FROM orders LEFT JOIN refunds ON order_id = id WHERE id = ?", order
    )
    if not found:
        raise LookupError(f"There is no order {order}.")
    return found[0]


def receipt(ctx: Context, order: str):
    """After a crash, this says whether the refund went through."""
    sql = "SELECT paid - amount AS balance FROM orders JOIN refunds ON order_id = id WHERE id = ? AND key = ?"
    return next(iter(query(sql, order, ctx.idempotency_key)), False)


def take_back(order: str):
    query("DELETE FROM refunds WHERE order_id = ?", order)


@tool(reconcile=receipt, compensate=take_back)
def refund(ctx: Context, order: str, amount: float) -> dict:
    """Pay money back."""
    query("INSERT INTO refunds VALUES (?, ?, ?)", order, amount, ctx.idempotency_key)
    return receipt(ctx, order)


agent = Agent(tools=[find_order, refund], name="shop")
