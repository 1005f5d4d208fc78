"""Sources: the older clients' name for folders."""

from scrubjay.api.responses import Form
from scrubjay.api.routes.letta import files, folder_contents, folders
from scrubjay.api.routing import Call, Router
from scrubjay.letta.memory import FolderJson
from scrubjay.store.paging import Page

router = Router("/v1")

_EVERY = Page(limit=1_000_000, order="asc")  # these clients don't page a list of sources


@router.get("/sources/")
async def list_sources(call: Call, page: Page = _EVERY) -> list[FolderJson]:
    return await folders.list_folders(call, page)


@router.get("/agents/{agent_id}/sources")
async def list_held_sources(call: Call, agent_id: str, page: Page = _EVERY) -> list[FolderJson]:
    return await folders.list_held_folders(call, agent_id, page)


@router.get("/sources/{folder_id}/agents")
async def list_source_holders(call: Call, folder_id: str, page: Page = _EVERY) -> list[str]:
    return await folders.list_holders(call, folder_id, page)


router.post("/sources/", name="create_source")(folders.create_folder)
router.get("/sources/count", name="count_sources")(folders.count_folders)
router.get("/sources/metadata", name="retrieve_source_totals")(folder_contents.retrieve_folder_totals)
router.get("/sources/name/{name:path}", name="find_source_id")(folder_contents.find_folder_id)
router.get("/sources/{folder_id}", name="retrieve_source")(folders.retrieve_folder)
router.patch("/sources/{folder_id}", name="update_source")(folders.update_folder)
router.delete("/sources/{folder_id}", name="delete_source")(folders.delete_folder)
router.get("/sources/{folder_id}/passages", name="list_source_passages")(folder_contents.list_folder_passages)
router.post("/sources/{folder_id}/upload", max_body=files.MAX_REQUEST_BYTES, takes=Form(), name="upload_source_file")(
    files.upload_file
)
router.get("/sources/{folder_id}/files", name="list_source_files")(files.list_files)
router.get("/sources/{folder_id}/files/{file_id}", name="retrieve_source_file")(files.retrieve_file)
router.delete("/sources/{folder_id}/{file_id}", name="delete_source_file")(files.delete_file)
router.patch("/agents/{agent_id}/sources/attach/{folder_id}", name="attach_source")(folders.attach_folder)
router.patch("/agents/{agent_id}/sources/detach/{folder_id}", name="detach_source")(folders.detach_folder)
