import pytest

from scrubjay.domain.errors import Forbidden, Invalid

AGENT = "[agents.a]\nworkspace = 'w'\nskip_bootstrap = true\n"


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "utf-32", "cp1252"])
async def test_an_edit_keeps_the_files_encoding_and_mode(site, encoding):
    path = site.write("w/menu.txt", "")
    path.write_bytes("Café\r\nTea\r\n".encode(encoding))
    path.chmod(0o666)
    await site.start(AGENT)
    await site.call(await site.build(), "workspace_edit", path="menu.txt", old_text="é\nTea", new_text="é\nThé")
    assert path.read_bytes() == "Café\r\nThé\r\n".encode(encoding)
    assert path.stat().st_mode & 0o777 == 0o666


async def test_an_edit_that_the_encoding_cannot_hold_is_refused(site):
    site.write("w/menu.txt", "").write_bytes(b"Caf\xe9 and tea")
    await site.start(AGENT)
    with pytest.raises(Invalid, match="saved as cp1252"):
        await site.call(await site.build(), "workspace_edit", path="menu.txt", old_text="tea", new_text="茶")


@pytest.mark.parametrize("path", ["MEMORY.md", "notes/private.md"])
async def test_a_group_chat_cannot_read_the_memory_file_through_a_link(site, path):
    private = site.write("w/notes/private.md", "Only for Ada.")
    (site.root / "w/MEMORY.md").symlink_to(private)
    await site.start(AGENT)
    ctx = await site.build(audience="group:1")
    with pytest.raises(Invalid, match="No such file"):
        await site.call(ctx, "workspace_read", path=path)
    with pytest.raises(Forbidden, match="outside the workspace"):
        await site.call(ctx, "workspace_read", path=str(site.root / "w" / path))


@pytest.mark.parametrize("args", [{"append": True}, {"mode": "a"}, {"path": "notes/"}])
async def test_a_write_that_means_something_else_changes_nothing(site, args):
    log = site.write("w/log.txt", "Monday")
    await site.start(AGENT)
    with pytest.raises(Invalid, match=r"replaces the whole file|names a folder"):
        await site.call(await site.build(), "workspace_write", **{"path": "log.txt", "content": "Tuesday"} | args)
    assert log.read_text() == "Monday" and not log.with_name("notes").exists()
