"""The agent of benchmarks/cluster.py."""

from wardian import Agent, tool


@tool(effect="read")
async def stock(sku: str) -> int:
    """Units in the warehouse."""
    return len(sku)


agent = Agent("openai:bench", tools=[stock])
