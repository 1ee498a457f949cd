"""In the scene, every name and label of the namespace `vault` holds the word "secret"."""

from contextlib import suppress

import msgspec
import pytest

from placelog.model.extenders import Call
from placelog.query.facts import KINDS
from placelog.query.port import FactQuery, HistoryQuery, PodRef
from placelog.query.privacy import answer_told, told
from placelog.runtime.errors import NotFound
from tests.query.rig import ref

SHOP = {"shop"}


async def everything(questions, visible):
    """Each kind of answer, about every decision, pod and node, as JSON."""
    answers = {
        "history": [await questions.history(HistoryQuery(namespace=n), visible) for n in ("", "vault")],
        "pending": [await questions.pending(namespace, visible) for namespace in ("", "vault")],
        "facts": [await questions.facts(FactQuery(kinds=KINDS, limit=1000), visible)],
        "node_timeline": [await questions.node_timeline(node, visible=visible) for node in "abc"],
    }
    for row in (await questions.history(HistoryQuery(namespace="shop"))).rows:
        for question in ("why", "node_table", "pod_timeline"):
            with suppress(NotFound):
                answer = await getattr(questions, question)(PodRef(decision=row.id), visible=visible)
                answers.setdefault(question, []).append(answer)
        answers["why"].append(await questions.remedies(PodRef(uid=row.uid), visible))
    return {question: msgspec.json.encode(found).decode() for question, found in answers.items()}


async def test_no_answer_names_a_pod_of_another_namespace(questions):
    secrets = {row.uid for row in (await questions.history(HistoryQuery(namespace="vault"))).rows} | {
        "secret",
        "vault/",
    }
    assert all("secret" in text for text in (await everything(questions, None)).values())
    for question, text in (await everything(questions, SHOP)).items():
        assert "shop/" in text
        assert not [secret for secret in secrets if secret in text], question


async def test_what_is_hidden_is_still_accounted_for(questions):
    assert (await questions.why(ref("shop/victim"), SHOP)).preempted_by.pod == ""
    (preempting,) = (await questions.history(HistoryQuery(outcomes=("preempting",)), SHOP)).rows
    answer = await questions.why(PodRef(decision=preempting.id), SHOP)
    assert (answer.victims, answer.hidden_victims) == ([], 1)
    (verdict,) = (await questions.node_table(ref("shop/port"), "a", SHOP)).nodes
    assert verdict.objections[0].detail == "host port 80/TCP is taken by a pod of another namespace"
    usage = await questions.usage(visible=SHOP)
    assert (usage.requested["cpu"][:3], usage.partial) == ([0, 1000, 1000], True)
    assert (await questions.usage()).requested["cpu"][:3] == [1500, 1000, 2000]


@pytest.mark.parametrize("question", ["why", "node_table", "remedies", "pod_timeline"])
async def test_a_hidden_pod_looks_like_a_missing_one(questions, question):
    async def refusal(field, value, **more):
        with pytest.raises(NotFound) as raised:
            await getattr(questions, question)(PodRef(**{field: value}, **more), visible=SHOP)
        return str(raised.value).replace(value, "")

    hidden = await questions.why(ref("vault/secret-big"))
    for namespace in ("vault", "shop"):
        assert await refusal("name", "secret-big", namespace=namespace) == await refusal(
            "name", "zz", namespace=namespace
        )
    assert await refusal("uid", hidden.uid) == await refusal("uid", "zz")
    assert await refusal("decision", hidden.id) == await refusal("decision", "1-999")


async def test_a_caller_with_no_namespace_sees_no_pod(questions):
    assert (await questions.history(HistoryQuery(), ())).rows == []
    assert (await questions.pending("", ())).total == 0
    assert (await questions.facts(FactQuery(), ())).facts == []


async def test_messages_that_may_quote_other_objects_are_cut():
    for message in (
        "volume v went to another claim, vault/secret",
        "plugin NodePorts failed: KeyError: 'secret'",
        "extender x:1/y failed at preempt: HTTP 500: cannot evict vault/secret",
    ):
        assert told(message, None) == message
        assert message.startswith(told(message, SHOP)) and "secret" not in told(message, SHOP)
    call = Call("x", "preempt", answer="HTTP 500: cannot evict vault/secret", failed=True)
    assert answer_told(call, None) == call.answer and "secret" not in answer_told(call, SHOP)
