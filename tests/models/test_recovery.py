"""No refusal wedges an agent, whatever its words or status."""

import hashlib
import json

import pytest
from aiohttp import web

from scrubjay.domain.messages import Image, Text, ToolResult, new_message
from scrubjay.domain.omissions import IMAGE_NOTICE, MAX_IMAGES
from scrubjay.domain.prompts import ToolSpec
from scrubjay.domain.runs import TurnOptions
from scrubjay.engine.history import reset, step_prompt
from scrubjay.store.runs import STEPS
from tests.models.stand_in import call, fail, say
from tests.models.test_anthropic import NEW, message

pytestmark = pytest.mark.usefixtures("quick_retries")


def picture(number):
    return Image(f"https://example.com/{number}.png")


class Chat:
    """An agent whose provider refuses what `refuses` picks. Its summaries keep each word that ends in a #."""

    def __init__(self, lab, node):
        self.lab, self.node, self.refused = lab, node, 0
        self.refuses, self.refusal, self.replies = lambda raw: False, fail(400), []
        lab.script(self.answer)

    async def answer(self, request):
        raw, body = (await request.read()).decode(), self.lab.bodies[-1]
        if self.refuses(raw):
            self.refused += 1
            return await self.refusal(request)
        if body["messages"][0]["content"].startswith("Sum up"):
            words = raw.replace("\\n", " ").replace('"', " ").replace("\\", " ").split()
            return web.json_response(say(" ".join(dict.fromkeys(w for w in words if w.endswith("#"))) or "Talk."))
        return web.json_response(self.replies.pop(0) if self.replies else say("Fine."))

    async def send(self, text, *images, agent="a", key=None):
        ctx = await self.node.build_run_context(agent)
        return await (
            await self.node.engine.submit(ctx, [new_message("user", [Text(text), *images])], key=key)
        ).result()

    async def talk(self, count, size=0):
        for number in range(count):
            result = await self.send(f"word{number}# " + "la " * size)
            assert result.text == "Fine.", result.error

    @property
    def last(self):
        return self.lab.requests[-1].raw.decode()


@pytest.fixture
async def chat(lab, start_runtime):
    config = f"""
        [providers.lab]
        base_url = "{lab.root}/v1"
        models = ["m"]
        [providers.anthropic]
        base_url = "{lab.root}/v1"
        models = ["{NEW}"]
        [agents.a]
        model = "lab/m"
        [agents.recalling]
        model = "lab/m"
        recall = 3
        [agents.claude]
        model = "anthropic/{NEW}"
        fallbacks = ["lab/m"]
    """
    return Chat(lab, await start_runtime(config))


@pytest.mark.parametrize(
    ("status", "words", "most_refusals"),
    [
        (400, "Cannot truncate prompt with n_keep (9000) >= n_ctx (4096)", 2),
        (400, "Zu viele Wörter.", 6),
        (413, "Request Entity Too Large", 6),
        (429, "Request too large for m on tokens per min (TPM): Limit 30000, Requested 31000.", 6),
        (500, "Internal Server Error", 30),
    ],
)
async def test_a_conversation_outgrows_what_the_provider_takes(chat, status, words, most_refusals):
    await chat.talk(1)
    limit = len(chat.last) + 9000
    chat.refuses, chat.refusal = lambda raw: len(raw) > limit, fail(status, words)
    await chat.talk(24, size=300)
    assert 0 < chat.refused <= most_refusals
    assert all(f"word{number}#" in chat.last for number in range(24))


async def test_the_oldest_images_go_first_and_their_text_stays(chat):
    chat.refuses, chat.refusal = lambda raw: raw.count(".png") > 3, fail(413)
    for number in range(4):
        result = await chat.send(f"caption{number}", picture(number))
    await chat.talk(1)
    assert [f"{number}.png" in chat.last for number in range(4)] == [False, True, True, True]
    assert all(f"caption{number}" in chat.last for number in range(4)) and IMAGE_NOTICE in chat.last
    assert chat.refused == 1
    [step] = await STEPS.select(chat.node.store, "run_id = ?", result.run.id)
    assert step.attempts[0].kind == "format" and "0.png" not in repr(await step_prompt(chat.node.store, step))


async def test_a_prompt_has_a_budget_for_images(chat):
    for number in range(MAX_IMAGES + 1):
        await chat.send(f"caption{number}", picture(number))
    assert chat.last.count(".png") == MAX_IMAGES // 2 and "/20.png" in chat.last and "caption0" in chat.last


async def test_an_image_that_was_just_sent_fails_its_turn_and_leaves_its_text(chat):
    await chat.talk(1)
    chat.refuses, chat.refusal = lambda raw: "image_url" in raw, fail(400, "This model has no eyes.")
    assert "no eyes" in (await chat.send("caption", picture(1), key="k")).error
    assert "no eyes" in (await chat.send("caption", picture(1), key="k")).error  # a retry has the image too
    refused = chat.refused
    await chat.talk(1)
    assert "caption" in chat.last and chat.refused == refused


@pytest.mark.parametrize("status", [400, 403])
async def test_old_text_that_is_now_refused_costs_only_its_own_line(chat, status):
    await chat.talk(6, size=30)
    await chat.send("taboo")
    await chat.send("after#")
    chat.refuses, chat.refusal = lambda raw: "taboo" in raw, fail(status, "Flagged.")
    assert (await chat.send("And now?")).text == "Fine."
    assert all(word in chat.last for word in ("after#", *(f"word{number}#" for number in range(6))))


async def test_input_that_never_got_an_answer_leaves_alone_if_it_is_to_blame(chat):
    await chat.talk(2)
    chat.refuses, chat.refusal = lambda raw: "taboo" in raw, fail(500)
    assert (await chat.send("taboo")).run.error.kind == "server_error"
    await chat.talk(1)
    assert "word1#" in chat.last and "summary_of" not in chat.last


@pytest.mark.parametrize(("status", "failures"), [(400, 99), (500, 99), (500, 3)])
async def test_a_fault_that_is_not_the_historys_costs_it_nothing(chat, status, failures):
    await chat.send("caption", picture(1))
    chat.refuses, chat.refusal = lambda raw: chat.refused < failures, fail(status)
    assert (await chat.send("Hello.")).run.status == ("failed" if failures > 3 else "completed")
    assert chat.refused <= 6
    chat.refuses = lambda raw: False
    await chat.talk(1)
    assert "1.png" in chat.last and "summary_of" not in chat.last


async def test_a_summary_that_is_refused_leaves_too(chat):
    await chat.send("taboo#")
    chat.refuses = lambda raw: "taboo" in raw and "Sum up" not in raw
    await chat.talk(1)
    refused = chat.refused
    await chat.talk(1)
    assert chat.refused == refused


async def test_a_recalled_memory_that_is_refused_is_left_out(chat):
    await chat.send("My beehive in the orchard is taboo.", agent="recalling")
    ctx = await chat.node.build_run_context("recalling")
    await chat.node.store.write(lambda tx: reset(tx, ctx.conversation.id))
    chat.refuses = lambda raw: "taboo" in raw
    assert (await chat.send("Where is my beehive in the orchard?", agent="recalling")).text == "Fine."
    assert chat.refused


async def test_a_rate_limit_on_the_summary_drops_no_messages(chat):
    async def refusal(request):
        summary = b"Sum up" in await request.read()
        return await (fail(429) if summary else fail(400, code="context_length_exceeded"))(request)

    await chat.talk(3)
    chat.refuses, chat.refusal = lambda raw: True, refusal
    assert (await chat.send("Hello?")).run.error.kind == "rate_limit"
    chat.refuses = lambda raw: False
    await chat.send("Again")
    assert "word0#" in chat.last


@pytest.mark.parametrize(
    ("status", "words"),
    [
        (400, "unknown variant `image_url`, expected `text`"),
        (404, "No endpoints found that support image input"),
        (500, "image input is not supported - hint: if this is unexpected, you may need to provide the mmproj"),
    ],
)
async def test_an_image_in_a_result_does_not_fail_a_turn_on_a_model_that_cannot_see(chat, status, words):
    chat.refuses, chat.refusal = lambda raw: '"image_url"' in raw, fail(status, words)
    chat.replies = [say(tool_calls=[call("camera", "{}", id="call_0123456789")])]
    ctx = await chat.node.build_run_context("a")
    options = TurnOptions(client_tools=(ToolSpec("camera", "", {}),))
    await (await chat.node.engine.submit(ctx, [new_message("user", "Look")], options)).result()
    result = ToolResult("call_0123456789", "A quince", images=(picture(1),))
    answered = await (await chat.node.engine.submit(ctx, [new_message("approval", [result])], options)).result()
    assert answered.text == "Fine." and "A quince" in chat.last and IMAGE_NOTICE in chat.last
    refused = chat.refused
    await chat.talk(1)
    assert chat.refused == refused


def signature(body, turns):
    """Claude binds a thinking block to the system prompt, the tools and every earlier block."""
    prefix = json.dumps([body["system"], body.get("tools"), turns])
    return hashlib.sha256(prefix.replace(', "cache_control": {"type": "ephemeral"}', "").encode()).hexdigest()


async def test_claudes_stale_thinking_is_dropped_once_and_later_thinking_is_kept(chat, lab):
    async def claude(request):
        turns = (body := lab.bodies[-1])["messages"]
        for at, turn in enumerate(turns):
            if turn["content"][0].get("signature") not in (None, signature(body, turns[:at])):
                chat.refused += 1
                words = "Invalid `signature` in `thinking` block. The block is bound to a different conversation."
                return await fail(400, f"messages.{at}.content.0: {words}")(request)
        thought = {"type": "thinking", "thinking": "hm", "signature": signature(body, turns)}
        return web.json_response(message(thought, {"type": "text", "text": "Fine."}))

    lab.script(claude, model=NEW)
    thoughts = []
    for tools in [()] * 2 + [(ToolSpec("camera", "", {}),)] * 3:
        ctx = await chat.node.build_run_context("claude")
        handle = await chat.node.engine.submit(ctx, [new_message("user", "Hi")], TurnOptions(client_tools=tools))
        assert (await handle.result()).text == "Fine."
        thoughts.append(chat.last.count('"signature"'))
    assert (chat.refused, thoughts) == (1, [0, 1, 0, 1, 2])
