"""A file goes when its message goes, and goes wherever its message is copied."""

import base64
import json

import pytest

from tests.attachments.files import call, download, encoded, file, image, listed, long_text, picture, results, send
from tests.support.remains import marker, remains


@pytest.fixture
def agent(new_agent):
    return new_agent(tools=["send_file", "conversation_search"])


def test_forgetting_takes_the_file_and_all_that_was_read_from_it(server, http, agent):
    secret = marker()
    script = call("read_attachment", attachment="latest", find="the code") + "SAY Read."
    results(send(http, agent.id, script, file("log.txt", long_text(f"The code is {secret}."))))
    results(send(http, agent.id, call("conversation_search", query="what is the code") + "SAY Found."))
    assert "attachment_contents" in remains(server, secret)
    http.post("/v1/forget", json={"id": listed(http, agent.id)[0]["message_id"]}).raise_for_status()
    assert not remains(server, secret)


def test_forgetting_takes_a_file_that_the_agent_wrote_from_the_message(server, http, agent, model):
    said = f"The combination of my safe is {marker()}."
    send(http, agent.id, said)
    [result] = results(send(http, agent.id, call("send_file", name="notes.txt", text=f"Notes: {said}")))
    first = http.get(f"/v1/agents/{agent.id}/messages").json()[1]
    http.post("/v1/forget", json={"id": first["id"]}).raise_for_status()
    assert download(http, result["files"][0]).status_code == 404


def test_a_fork_shares_a_file_until_the_last_holder_goes(server, http, agent, model):
    secret = marker()
    first = http.post("/v1/conversations/", params={"agent_id": agent.id}, json={}).json()["id"]
    parts = image(picture()), file("note.ogg", secret)
    results(send(http, agent.id, "Keep.", *parts, path=f"/v1/conversations/{first}/messages"))
    fork = http.post(f"/v1/conversations/{first}/fork").json()["id"]
    http.delete(f"/v1/conversations/{first}").raise_for_status()
    results(send(http, agent.id, "Still there?", path=f"/v1/conversations/{fork}/messages"))
    assert encoded(picture()) in json.dumps(model.requests[-1]) and remains(server, secret)
    http.delete(f"/v1/conversations/{fork}").raise_for_status()
    assert not remains(server, secret)


def test_deleting_an_agent_leaves_no_file(server, http, agent):
    secret = marker()
    for user_id in (None, "ada"):
        results(send(http, agent.id, "Keep.", file("note.ogg", secret), user_id=user_id))
    http.delete(f"/v1/agents/{agent.id}").raise_for_status()
    assert not remains(server, secret)


def test_a_users_export_has_their_files_and_their_erasure_leaves_none(server, http, agent):
    user, theirs, others = marker(), marker(), marker()
    results(send(http, agent.id, "Keep.", file("note.ogg", others), user_id="somebody"))
    results(send(http, agent.id, call("send_file", name="b.txt", text="back"), file("a.ogg", theirs), user_id=user))
    exported = http.get(f"/v1/users/{user}/export").json()["attachments"]
    assert {each["name"]: base64.b64decode(each["base64"]).decode() for each in exported} == {
        "a.ogg": theirs,
        "b.txt": "back",
    }
    http.delete(f"/v1/users/{user}").raise_for_status()
    assert not remains(server, theirs) and remains(server, others)


def imported(http, document):
    response = http.post("/v1/agents/import", files={"file": ("a.af", document)})
    assert response.status_code == 200, response.text
    return response.json()["agent_ids"][0]


def test_an_agent_file_carries_copies_of_the_files_without_secrets(http, new_agent, model):
    agent, secret = new_agent(tools=["send_file"], secrets={"API_TOKEN": (token := marker())}), marker()
    text = long_text(f"{secret} {token}")
    results(send(http, agent.id, call("send_file", name="b.txt", text="back"), file("a.txt", text), image(picture())))
    copy = imported(http, http.get(f"/v1/agents/{agent.id}/export").content)
    http.delete(f"/v1/agents/{agent.id}").raise_for_status()
    document, photo = listed(http, copy)
    assert download(http, photo).content == picture()
    assert secret in (content := download(http, document).text) and token not in content
    script = call("read_attachment", attachment="a.txt", find=secret) + call("send_file", attachment="b.txt")
    read, again = results(send(http, copy, script))
    assert secret in read["tool_return"] and download(http, again["files"][0]).text == "back"


def test_an_agent_file_cannot_name_a_file_of_this_store(http, agent, model):
    results(send(http, agent.id, "Look.", image(picture(seed=7))))
    [stored], document = listed(http, agent.id), json.loads(http.get(f"/v1/agents/{agent.id}/export").text)
    [row] = [each for each in document["agents"][0]["messages"] if each["role"] == "user"]
    row["scrubjay"] = {"parts": [{"type": "image", "url": "", "file": stored}]}
    copy = imported(http, json.dumps(document))
    results(send(http, copy, "What was that?"))
    assert listed(http, copy) == [] and "base64" not in json.dumps(model.requests[-1])


def test_forgetting_a_document_takes_copies_of_its_text(server, http, agent):
    text = f"The combination of my safe is {(secret := marker())}."
    results(send(http, agent.id, "SAY Read.", file("safe.txt", text)))
    script = call("send_file", name="copy.txt", text=text) + f"SAY It says: {text}"
    results(send(http, agent.id, script))
    messages = http.get(f"/v1/agents/{agent.id}/messages").json()
    http.post("/v1/forget", json={"id": messages[1]["id"]}).raise_for_status()
    left = [each for each in http.get(f"/v1/agents/{agent.id}/messages").json() if secret in str(each)]
    assert [each.get("content") for each in left] == [script] and "attachment_contents" not in remains(server, secret)


def test_forgetting_an_imported_file_takes_what_was_read_and_sent_of_it(server, http, agent):
    secret = marker()
    script = call("read_attachment", attachment="latest", find="the code") + call("send_file", attachment="latest")
    results(send(http, agent.id, script + "SAY Read.", file("log.txt", long_text(f"The code is {secret}."))))
    copy = imported(http, http.get(f"/v1/agents/{agent.id}/export").content)
    http.delete(f"/v1/agents/{agent.id}").raise_for_status()
    [document] = listed(http, copy)
    assert f'id=\\"{document["id"]}\\"' in http.get(f"/v1/agents/{copy}/messages").text
    http.post("/v1/forget", json={"id": document["message_id"]}).raise_for_status()
    assert not remains(server, secret)


@pytest.mark.parametrize("is_imported", [False, True])
def test_forgetting_an_image_takes_the_copy_that_the_agent_sent_back(server, http, agent, is_imported):
    results(send(http, agent.id, call("send_file", attachment="latest") + "SAY There.", image(picture(seed=11))))
    holder = imported(http, http.get(f"/v1/agents/{agent.id}/export").content) if is_imported else agent.id
    files = listed(http, holder)
    messages = http.get(f"/v1/agents/{holder}/messages").json()
    [sent] = [file for message in messages if "tool_return" in message for file in message["files"]]
    http.post("/v1/forget", json={"id": files[0]["message_id"]}).raise_for_status()
    assert {download(http, file).status_code for file in (*files, sent)} == {404}
