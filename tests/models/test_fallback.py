import asyncio
import json
import time
from email.utils import formatdate
from types import SimpleNamespace

import pytest

from scrubjay.domain.errors import ModelError
from scrubjay.models import fallback
from scrubjay.models.cooldowns import Cooldowns
from scrubjay.models.failures import classify, retry_after
from scrubjay.models.fallback import BUSY_WAITS
from tests.models.stand_in import ask, chunk, fail, hang, say, stream

pytestmark = pytest.mark.usefixtures("quick_retries")

KEY = "sk-test-0123456789"


@pytest.mark.parametrize(
    ("status", "text", "kind"),
    [
        (429, "Rate limit reached", "rate_limit"),
        (503, "The model is overloaded", "rate_limit"),
        (429, "insufficient_quota", "billing"),
        (400, "Your credit balance is too low", "billing"),
        (402, "", "billing"),
        (401, "Incorrect API key", "auth"),
        (400, "API key not valid. Please pass a valid API key.", "auth"),
        (401, "This key was revoked", "auth_permanent"),
        (529, "", "rate_limit"),
        (429, "Request too large for gpt-4o on tokens per min (TPM): Limit 30000, Requested 41000.", "format"),
        (408, "", "timeout"),
        *((status, "", "server_error") for status in (500, 502, 503, 504, 521, 524)),
        (None, "api_error", "server_error"),
        (400, "Invalid request: Your request exceeded model token limit: 262144", "overflow"),
        (400, "Cannot truncate prompt with n_keep (9000) >= n_ctx (4096)", "overflow"),
        (400, "Please reduce the length of the messages or completion.", "overflow"),
        (400, "Invalid image", "format"),
        (413, "Request too large", "format"),
        (404, "", "model_not_found"),
        (400, "x is not a valid model ID", "model_not_found"),
        (400, "This model's maximum context length is 8192 tokens", "overflow"),
        (400, "prompt is too long: 210000 tokens > 200000 maximum", "overflow"),
        (400, "The input token count (9) exceeds the maximum number of tokens allowed (8)", "overflow"),
        (500, "the request exceeds the available context size", "overflow"),
        (418, "", "unknown"),
    ],
)
def test_classes(status, text, kind):
    assert classify(status, text) == kind


def test_retry_after_in_each_form():
    assert retry_after({"retry-after": "3", "retry-after-ms": "1500"}) == 1.5
    assert 3000 < retry_after({"retry-after": formatdate(time.time() + 3600, usegmt=True)}) <= 3600
    assert [retry_after({"retry-after": text}) for text in ("2", "soon", "nan", "-1")] == [2, None, None, None]


@pytest.fixture
def waits(monkeypatch):
    waits = []
    own = SimpleNamespace(sleep=lambda seconds: waits.append(seconds) or asyncio.sleep(0))  # other threads sleep too
    monkeypatch.setattr(fallback, "asyncio", own)
    monkeypatch.setattr(fallback, "BUSY_WAITS", BUSY_WAITS)
    return waits


@pytest.mark.parametrize("status", [429, 529])
async def test_a_busy_provider_gets_about_a_minute_if_there_is_no_fallback(lab, catalog, waits, status):
    models = catalog(lab=lab.provider(), hasty=lab.provider(retries=0))
    lab.script(fail(status))
    lab.script(say("Hi"), model="spare")
    assert (await models.complete(["lab/m", "lab/spare"], ask())).model == "lab/spare"
    for handle in ("hasty/m", "lab/m"):
        assert waits == []
        with pytest.raises(ModelError, match="rate_limit"):
            await models.complete([handle], ask())
    assert 54 <= sum(waits) <= 72
    lab.script(*[fail(status)] * 5, say("Hi"))
    assert (await models.complete(["lab/m"], ask())).attempts == ()


async def test_a_reply_may_take_longer_than_the_timeout_while_it_keeps_coming(lab, catalog):
    async def slowly(request):
        if not lab.bodies[-1].get("stream"):
            return await hang(request)
        response = await stream(done=False)(request)
        for event in [*[chunk("a")] * 12, chunk(finish="stop")]:
            await asyncio.sleep(0.05)
            await response.write(f"data: {json.dumps(event)}\n\n".encode())
        return response

    lab.script(slowly)
    completion = await catalog(lab=lab.provider(timeout=0.5)).complete(["lab/m"], ask())
    assert completion.parts[0].text == "a" * 12


async def test_a_model_that_may_not_stream_is_asked_without_and_only_once(lab, catalog):
    lab.script(fail(400, "Your organization must be verified to stream this model.", param="stream"), say("Hi"), hang)
    models = catalog(lab=lab.provider(timeout=0.3))
    await models.complete(["lab/m"], ask())
    with pytest.raises(ModelError, match="timed out"):
        await models.complete(["lab/m"], ask())
    assert [(body["stream"], "stream_options" in body) for body in lab.bodies] == [(True, True), *[(False, False)] * 2]


async def test_a_lone_model_waits_as_told(lab, catalog, waits):
    lab.script(fail(429, headers={"Retry-After": "7"}), say("Hi"), fail(429, headers={"Retry-After": "3600"}))
    models = catalog(lab=lab.provider())
    assert (await models.complete(["lab/m"], ask())).attempts == ()
    with pytest.raises(ModelError) as caught:
        await models.complete(["lab/m"], ask())
    assert (waits, caught.value.retry_after, len(lab.bodies)) == ([7], 3600, 3)


async def test_a_cooling_model_is_skipped_even_after_a_restart(lab, catalog):
    lab.script(fail(429))
    lab.script(say("Hi"), model="spare")
    for _ in range(2):
        completion = await catalog(lab=lab.provider()).complete(["lab/m", "lab/spare"], ask())
        assert (completion.model, [(a.model, a.kind) for a in completion.attempts]) == (
            "lab/spare",
            [("lab/m", "rate_limit")],
        )
    assert [body["model"] for body in lab.bodies] == ["m", "spare", "spare"]


async def test_the_last_candidate_is_always_tried_and_the_error_lists_all(lab, catalog):
    lab.script(fail(402, "No credit."))
    lab.script(fail(402, "Still none."), say("Hi"), model="spare")
    models, chain = catalog(lab=lab.provider()), ["gone/m", "lab/m", "lab/spare"]
    with pytest.raises(ModelError, match=r"gone/m.*providers.gone.*lab/m.*No credit.*lab/spare.*Still none"):
        await models.complete(chain, ask())
    assert (await models.complete(chain, ask())).model == "lab/spare"


async def test_the_next_key_comes_before_the_next_model(lab, catalog):
    lab.script(fail(401), say("Hi"))
    models = catalog({"A": "first-key", "B": "second-key"}, lab=lab.provider(api_key_env=("A", "B")))
    for _ in range(2):
        assert (await models.complete(["lab/m", "lab/spare"], ask())).model == "lab/m"
    assert [r.headers["authorization"] for r in lab.requests] == ["Bearer first-key", *["Bearer second-key"] * 2]


async def test_overflow_and_cancelling_never_reach_the_fallback(lab, catalog):
    reached = asyncio.Event()
    lab.script(fail(400, code="context_length_exceeded"), lambda request: reached.set() or hang(request))
    models = catalog(lab=lab.provider())
    with pytest.raises(ModelError) as caught:
        await models.complete(["lab/m", "lab/spare"], ask())
    turn = asyncio.create_task(models.complete(["lab/m", "lab/spare"], ask()))
    await reached.wait()
    turn.cancel()
    await asyncio.wait([turn])
    assert (caught.value.kind, turn.cancelled(), [body["model"] for body in lab.bodies]) == (
        "overflow",
        True,
        ["m", "m"],
    )


async def test_silence_falls_back(lab, catalog):
    lab.script(hang)
    lab.script(say("Hi"), model="spare")
    models = catalog(slow=lab.provider(timeout=0.05), lab=lab.provider())
    [attempt] = (await models.complete(["slow/m", "lab/spare"], ask())).attempts
    assert (attempt.kind, "timed out" in attempt.reason) == ("timeout", True)


async def test_keys_stay_out_of_errors_and_files(lab, catalog, tmp_path):
    lab.script(fail(401, f"Incorrect key {KEY}, or sk-te*******6789."))
    with pytest.raises(ModelError, match=r"Incorrect key \[key\], or \[key\]\.") as caught:
        await catalog({"K": KEY}, lab=lab.provider(api_key_env="K")).complete(["lab/m", "lab/m"], ask())
    assert KEY not in repr(caught.value) + (tmp_path / "models" / "cooldowns.json").read_text()


async def test_a_redirect_is_not_followed(lab, stand_in, catalog):
    other = await stand_in()
    lab.script(fail(307, headers={"Location": f"{other.root}/v1/chat/completions"}))
    with pytest.raises(ModelError, match="HTTP 307"):
        await catalog(lab=lab.provider()).complete(["lab/m"], ask())
    assert other.requests == []


class Clock:
    now = 0

    def __call__(self):
        return self.now


@pytest.mark.parametrize(
    ("kind", "windows"), [("timeout", [30, 60, 300, 300]), ("billing", [18_000, 36_000, 72_000, 86_400])]
)
def test_cooldowns_grow_and_are_forgotten_after_a_day(tmp_path, kind, windows):
    cooldowns = Cooldowns(tmp_path / "c.json", clock := Clock())
    for quiet, window in [*((0, window) for window in windows), (86_401, windows[0])]:
        clock.now += quiet
        cooldowns.failed("key", "m", ModelError(kind, ""))
        clock.now += window - 1
        cooldowns.failed("key", "m", ModelError(kind, ""))  # inside the window, so it doesn't extend it
        assert cooldowns.blocking("key", "m", probe=False)
        assert bool(cooldowns.blocking("key", "other", probe=False)) == (kind == "billing")
        clock.now += 1
        assert not cooldowns.blocking("key", "m", probe=False)


def test_the_primary_is_probed_near_the_end_but_not_before_the_time_given(tmp_path):
    (tmp_path / "c.json").write_text("damaged")
    cooldowns = Cooldowns(tmp_path / "c.json", clock := Clock())
    cooldowns.failed("key", "m", ModelError("billing", ""))
    cooldowns.failed("limited", "m", ModelError("rate_limit", "", retry_after=18_000))
    probes = []
    for clock.now in range(17_800, 18_000, 10):
        probes += [(key, clock.now) for key in ("key", "limited") if not cooldowns.blocking(key, "m", probe=True)]
    assert probes == [("key", 17_880), ("key", 17_910), ("key", 17_940), ("key", 17_970)]
