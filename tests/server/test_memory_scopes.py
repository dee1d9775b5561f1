from wardian.testing import ScriptedModel, call


async def test_a_session_keeps_its_scope_and_no_other_user_shares_it(serve):
    add = call("use_tool", name="memory_add", arguments={"content": "The invoice prefix is ZEBRA-77"})
    owner = await serve(model=(model := ScriptedModel("Hi.", add, "Noted.")), multi_user=True, memory="user")
    ada, bob = await owner.user("ada"), await owner.user("bob")
    session = (await ada.post("/chat", {"message": "Hello", "memoryScope": "acme"}))["sessionId"]
    await ada.post("/chat", {"message": "Note it", "sessionId": session})
    assert [record["scope"] for record in await ada.get("/memory/records")] == ["acme"]
    for user, scope, hears in (
        (ada, "acme/apollo", True),
        (ada, "globex", False),
        (ada, None, False),
        (bob, "acme", False),
    ):
        await user.post("/chat", {"message": "Invoice prefix?", "memoryScope": scope})
        assert ("ZEBRA" in model.prompt.messages[0].text) == hears
    assert (await ada.send("POST", "/chat", {"message": "Hello", "memoryScope": "acme/"})).status_code == 400
