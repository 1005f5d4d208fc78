"""The way in that chats use, and the Python API."""

import json
import zlib

import pytest
from aiohttp import web
from aiohttp.test_utils import TestServer
from hypothesis import given
from hypothesis import strategies as st

import scrubjay
from scrubjay.domain.attachments import data_url, decode_data_url, new_attachment, plain_name
from scrubjay.domain.messages import Image, new_message
from scrubjay.engine.loop import prompt_images
from scrubjay.store import attachments
from scrubjay.store.messages import MESSAGES
from scrubjay.store.migrate import FOLDER, migrate
from tests.attachments.files import call, encoded, picture
from tests.support.server import MODEL, environment, with_test_defaults

KIT = f'[agents.kit]\nmodel = "{MODEL}"\n'


@pytest.fixture
async def ears():
    """A transcription service. It hears the bytes as text."""
    heard = []

    async def transcribe(request):
        form = await request.post()
        heard.append((form["model"], form["file"].filename, request.headers["authorization"]))
        if (text := form["file"].file.read().decode()) == "noise":
            return web.json_response({"error": {"message": "Account acct-7 can't decode that."}}, status=400)
        return web.json_response({"text": text, "usage": {"type": "tokens", "input_tokens": 9, "output_tokens": 4}})

    app = web.Application()
    app.router.add_post("/v1/audio/transcriptions", transcribe)
    async with TestServer(app) as service:
        provider = f'[providers.ears]\nbase_url = "{service.make_url("/v1")}"\napi_key_env = "EARS"\nmodels = ["w"]\n'
        yield f'{provider}[attachments]\ntranscription_model = "ears/w"\n', heard


async def test_a_voice_note_is_transcribed_and_counted(start_runtime, ears):
    node = await start_runtime(KIT + ears[0], EARS="the-key")
    ctx = await node.build_run_context("kit")
    for own_words, expected in ((True, "I moved."), (False, "")):
        got = await node.attachments.read(ctx, b"I moved.", "", "audio/ogg; codecs=opus", own_words=own_words)
        message = new_message("user", got.parts)
        assert (got.problem, message.own_text, message.text.endswith("I moved.")) == (None, expected, True)
    assert ears[1] == [("w", "audio.ogg", "Bearer the-key")] * 2
    [row] = await scrubjay.Runtime(node, {}).usage("model")
    assert (row["model"], row["prompt_tokens"], row["completion_tokens"]) == ("ears/w", 18, 8)
    failed, silent = [await node.attachments.read(ctx, data, "a.m4a", "") for data in (b"noise", b" ")]
    assert "transcription failed" in failed.problem and "acct-7" not in failed.problem and "no speech" in silent.problem


async def test_a_bad_file_is_a_sentence_for_the_person_and_for_the_model(start_runtime):
    node = await start_runtime(f"{KIT}[search]\nlocal_embedder = false\nmax_upload_mb = 1\n")
    ctx, vast = await node.build_run_context("kit"), bytearray(picture())
    vast[16:24] = (9000).to_bytes(4) * 2
    vast[29:33] = zlib.crc32(vast[12:29]).to_bytes(4)
    for data, cause in ((b"x" * (2**20 + 1), "the limit is 1 MB"), (bytes(vast), "million pixels"), (b"x", "damaged")):
        got = await node.attachments.read(ctx, data, "a.png", "image/png")
        message = new_message("user", got.parts)
        assert cause in got.problem and got.problem in message.text and not (message.files or message.own_text)
    [photo] = (await node.attachments.read(ctx, picture(kind="JPEG"), "", "application/octet-stream")).parts
    assert (photo.file.name, photo.file.media_type) == ("image.jpg", "image/jpeg")


async def test_an_image_is_scaled_once(start_runtime, model, monkeypatch):
    node, scaled, fitted = await start_runtime(KIT), [], prompt_images.fitted
    monkeypatch.setattr(prompt_images, "fitted", lambda *args: scaled.append(args) or fitted(*args))
    ctx, images = await node.build_run_context("kit"), [picture((2400, 3)), picture()]
    await node.run_agent_turn(ctx, [new_message("user", [Image(data_url("image/png", data)) for data in images])])
    await node.run_agent_turn(ctx, "And now?")
    first, second = (request["messages"][1] for request in model.requests)
    assert first == second and json.dumps(first).count("base64") == len(scaled) == 2


async def test_the_upgrade_moves_inline_images_out(start_runtime, model):
    node, url = await start_runtime(KIT), data_url("image/png", picture())
    ctx, (name,) = await node.build_run_context("kit"), [path.name for path in FOLDER.glob("*_inline_images.py")]
    run = (await node.run_agent_turn(ctx, "Look.")).run
    [asked] = await MESSAGES.select(node.store, "run_id = ? AND role = 'user'", run.id)

    async def as_released(tx):
        parts = [{"type": "image", "url": each} for each in (url, url, "data:image/png;base64,?")]
        [(data,)] = await tx.rows("SELECT data FROM messages WHERE id = ?", asked.id)
        await tx.rows(
            "UPDATE messages SET data = ? WHERE id = ?", json.dumps(json.loads(data) | {"parts": parts}), asked.id
        )
        await tx.rows("DELETE FROM scrubjay_migrations WHERE name = ?", name)

    await node.store.write(as_released)
    await migrate(node.db)
    moved = await MESSAGES.get(node.store, asked.id)
    assert [part.url for part in moved.parts] == ["", "", "data:image/png;base64,?"]
    assert await attachments.load(node.store, moved.files[0].id) == picture()
    await node.run_agent_turn(ctx, "Again.")
    assert json.dumps(model.requests[-1]).count(url) == 2


async def test_a_program_sends_files_and_gets_one_back(tmp_path, model, monkeypatch):
    for name, value in environment(tmp_path, model.url).items():
        monkeypatch.setenv(name, value)
    (tmp_path / "scrubjay.toml").write_text(with_test_defaults(KIT))
    (tmp_path / "cat.png").write_bytes(picture())
    async with scrubjay.open(":memory:") as runtime:
        ctx, script = await runtime.build_run_context("kit"), call("send_file", attachment="cat.png")
        result = await runtime.run_agent_turn(ctx, script, files=[tmp_path / "cat.png", ("a.txt", b"Buy tea.")])
        assert encoded(picture()) in (prompt := json.dumps(model.requests[0])) and "Buy tea." in prompt
        assert [await runtime.download(each.id) for each in result.files] == [picture()]
        assert [each async for event in runtime.stream_agent_turn(ctx, script) for each in event.files] == result.files
        for files, cause in (
            ([tmp_path], "can't be read"),
            ("a.txt", "a list"),
            ([b"x"], "pair"),
            ([("a.png", b"x")], "damaged"),
        ):
            with pytest.raises(scrubjay.ScrubjayError, match=cause):
                await runtime.run_agent_turn(ctx, "Look.", files=files)


@given(st.text(), st.text(), st.binary())
def test_any_name_and_type_become_safe_ones(name, media_type, data):
    made = new_attachment(data, name, media_type)
    assert made.name == plain_name(made.name) != "" and len(made.name) <= 120 and not {*made.name} & {*'/\\\n\0"<'}
    assert made.media_type.isascii() and decode_data_url(data_url(made.media_type, data)) == (made.media_type, data)
