"""One conversation, the same on every platform: what the model is sent, and what the person sees."""

import base64
import io
from functools import partial

import pytest
from PIL import Image

from tests.support import platforms
from tests.support.matrix import Matrix
from tests.support.scripted_model import text_of
from tests.support.waiting import until

ASKING = 'tools = { ask = ["memory_insert"] }\n'
REMEMBER = 'CALL memory_insert {"label": "human", "new_string": "Keeps bees."}\nSAY Saved.'
SEND = 'CALL send_file {"name": "hives.txt", "text": "Three hives"}\nSAY Here it is.'
STAND_INS = {"telegram": platforms.Telegram, "slack": platforms.Slack, "discord": platforms.Discord}


@pytest.fixture(params=[*STAND_INS, "matrix"])
def new_platform(request):
    return STAND_INS.get(request.param) or partial(Matrix, request.getfixturevalue("synapse"))


@pytest.fixture
async def chat(new_platform):
    async with new_platform() as platform:
        yield platform


def red_square():
    Image.new("RGB", (8, 8), "red").save(file := io.BytesIO(), "PNG")
    return file.getvalue()


def images_in(message):
    urls = [part["image_url"]["url"] for part in message["content"] if part["type"] == "image_url"]
    return [Image.open(io.BytesIO(base64.b64decode(url.partition(",")[2]))) for url in urls]


async def test_the_same_conversation_on_every_platform(chat, world):
    node = await (await world.start(ASKING + world.channel(chat, f'owner = ["{chat.ada}"]'))).connected()

    async def answered(text):
        """The message to which the model gave this answer, once the person sees it."""
        await until(lambda: text in chat.texts)
        await node.idle()
        return next(m for m in reversed(world.model.requests[-1]["messages"]) if m["role"] == "user")

    await chat.say(chat.ada, "Is 1 < 2 & 3?\nSAY The meeting is on Friday.")
    assert text_of(await answered("The meeting is on Friday.")).startswith("Is 1 < 2 & 3?\n")

    await chat.send_file(chat.ada, "square.png", red_square(), "image/png", "SAY A red square.")
    [image] = images_in(await answered("A red square."))
    assert image.size == (8, 8) and image.convert("RGB").getpixel((4, 4)) == (255, 0, 0)

    await chat.send_file(chat.ada, "plan.csv", b"month,task\nMay,split the hive\n", "text/csv", "SAY A plan.")
    document = text_of(await answered("A plan."))
    assert "plan.csv" in document and "split the hive" in document

    await chat.say(chat.ada, "Which?\nSAY That one.", reply_to=chat.posts[0])
    assert "a message of yours]\n> The meeting is on Friday." in text_of(await answered("That one."))

    await chat.say(chat.ada, REMEMBER)
    [question] = await until(lambda: [post for post in chat.posts if post.buttons == ["Approve", "Deny"]])
    assert "memory_insert" in question.text and "Keeps bees." in question.text
    await node.idle()

    await node.stop()
    node = await (await world.start()).connected()
    await chat.press(chat.ada, question, "Approve")
    await answered("Saved.")
    await until(lambda: not question.buttons)

    calls = len(world.model.requests)
    await chat.say(chat.ada, f"WAIT gate\n{SEND}")
    await until(lambda: len(world.model.requests) > calls)
    await node.stop()  # in the middle of the turn
    world.model.release("gate")
    node = await world.start()
    await answered("Here it is.")
    [file] = await until(lambda: [post.file for post in chat.posts if post.file])
    assert (file.name, file.data) == ("hives.txt", b"Three hives")

    expected = ["The meeting is on Friday.", "A red square.", "A plan.", "That one.", question.text, "Saved."]
    assert chat.texts == [*expected, "Here it is.", ""]
    assert {post.chat for post in chat.posts} == {chat.dm(chat.ada)}
    in_threads = [post.text for post in chat.posts if post.thread]
    assert in_threads == (["That one."] if chat.kind == "slack" else [])  # there, a reply opens a thread
    said = [m for m in world.model.requests[-1]["messages"] if m["role"] == "user" and "SAY" in text_of(m)]
    assert len(said) == 6 and any("Keeps bees." in block["value"] for block in await node.get("/blocks/"))
    assert len(images_in(said[1])) == 1 and "split the hive" in text_of(said[2])
