from tests.console.remembering import learn
from tests.console.using import button, field, open_memory


def views(scene):
    agent = scene.agent("Robin", memory_blocks=[{"label": "human", "value": "Ada\n3 hives"}], profile={"facts": True})
    learn(scene, agent, "My city is Lisbon.", "I moved. My city is Porto.", "My allergy is bee stings.")
    robin, wren = f"/agents/{agent}", f"/agents/{scene.filled.wren}"

    def conflict(page):
        field(page, "Value of human").fill("Ada\n30 hives")
        scene.patch(f"{robin}/core-memory/blocks/human", value="Ada\n35 hives")

    def find(page):
        field(page, "Words").fill("Lisbon")
        button(page, "Find").click()

    return {
        "conflict": (robin, [open_memory, "Edit human", conflict], "Keep theirs"),
        "history": (wren, [open_memory, "History of human"], "Read or restore"),
        "version": (wren, [open_memory, "History of human", "Read or restore"], "stays in the history"),
        "block-settings": (wren, [open_memory, "Settings of human"], "Read-only for the agent"),
        "facts": (robin, [open_memory, "Facts"], "Replaced"),
        "correct-fact": (robin, [open_memory, "Facts", "Correct The user's city is Porto."], "It is still true"),
        "forget": (robin, [open_memory, "Forget…", find], "items found"),
        "archive": (wren, [open_memory, "Archive"], "swarmed in June"),
        "files": (wren, [open_memory, "Files"], "Upload files"),
    }
