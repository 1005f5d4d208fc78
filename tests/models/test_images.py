import base64
import io
import random

import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image as Pillow

from scrubjay.domain.messages import Image, Text, ToolCall, ToolResult, new_message
from scrubjay.domain.omissions import MAX_IMAGES, SCALED_IMAGE_BYTES, images_of, within_image_budget
from tests.models.stand_in import ask, say


def picture(bitmap, kind, claimed=None, detail=None, **options):
    bitmap.save(file := io.BytesIO(), kind, **options)
    return Image(f"data:image/{claimed or kind.lower()};base64,{base64.b64encode(file.getvalue()).decode()}", detail)


def opened(url):
    bitmap = Pillow.open(io.BytesIO(base64.b64decode(url.partition(",")[2])))
    assert url.startswith(f"data:image/{bitmap.format.lower()};") and len(url) <= SCALED_IMAGE_BYTES
    return bitmap


@pytest.fixture
def sent(lab, catalog):
    """The URL that the provider gets for an image. It is the same in a user's message and in a tool's result."""
    models = catalog(lab=lab.provider())
    lab.script(say("Nice."))

    async def send(image):
        asked = new_message("assistant", [ToolCall("call_1", "camera", "{}")])
        result = new_message("tool", [ToolResult("call_1", "", images=(image,))])
        await models.complete(["lab/m"], ask(new_message("user", [image]), asked, result))
        [url] = {lab.bodies[-1]["messages"][at]["content"][-1]["image_url"]["url"] for at in (1, -1)}
        return url

    return send


async def test_a_photo_is_scaled_and_turned_upright(sent):
    (exif := Pillow.Exif())[0x0112] = 6
    assert opened(await sent(picture(Pillow.new("RGB", (9000, 900)), "JPEG", exif=exif))).size == (200, 2000)


async def test_a_heavy_image_is_made_lighter(sent):
    noise = Pillow.frombytes("RGBA", (700, 700), random.Random(1).randbytes(4 * 700 * 700))
    assert opened(await sent(picture(noise, "PNG"))).size == (700, 700)


@pytest.mark.parametrize(("kind", "claimed"), [("WEBP", None), ("GIF", None), ("BMP", None), ("PNG", "jpeg")])
async def test_any_format_becomes_one_that_all_providers_read(sent, kind, claimed):
    bitmap = opened(await sent(picture(Pillow.new("RGB", (9, 9), "red"), kind, claimed, lossless=True)))
    assert (bitmap.format, bitmap.convert("RGB").getpixel((4, 4))) == ("PNG", (255, 0, 0))


async def test_what_fits_or_cannot_be_read_goes_as_it_is(sent):
    wide = picture(Pillow.new("RGB", (3000, 9)), "PNG", detail="original")
    cut_off = Image(picture(Pillow.new("RGB", (3000, 9)), "PNG").url[:90])
    small = picture(Pillow.new("RGB", (9, 9)), "JPEG")
    for image in (small, wide, cut_off, Image("data:image/png;base64,AAAA"), Image("https://example.com/a.png")):
        assert await sent(image) == image.url


LARGE = Image("x" * 2 * SCALED_IMAGE_BYTES)


@given(st.lists(st.tuples(st.sampled_from([Image("x"), LARGE]), st.integers(0, 3)), max_size=30))
def test_the_oldest_images_leave_first_and_for_good_and_their_text_stays(turns):
    window, gone = [], 0
    for number, (image, count) in enumerate(turns):
        window.append(new_message("user", [Text(f"caption {number}"), *[image] * count]))
        shown = within_image_budget(window)
        images = [each for message in shown for each in images_of(message)]
        assert len(images) <= MAX_IMAGES and images.count(LARGE) <= 6 and shown[-1] == window[-1]
        assert [message.parts[0] for message in shown] == [message.parts[0] for message in window]
        changed = [at + 1 for at, message in enumerate(shown) if message != window[at]]
        assert max(changed, default=0) >= gone and not any(map(images_of, shown[: (gone := max(changed, default=0))]))
        window.append(new_message("assistant", "Nice."))
