async def test_a_memory_is_found_through_its_relation(serve):
    api = await serve(memory="user")
    acme = (await api.post("/memory/records", {"content": "Acme pays in euros"}))["id"]
    await api.post("/memory/records", {"content": "Invoices go to Dana", "relations": [{"target": acme}]})
    _, dana = await api.get("/memory/records/search?q=acme&mode=graph")
    assert (dana["via"], dana["relations"]) == (acme, [{"target": acme, "type": "related"}])
    missing = {"content": "Lost", "relations": [{"target": "mem_none"}]}
    assert await api.refusal("POST", "/memory/records", missing) == (404, "MEMORY_NOT_FOUND")
