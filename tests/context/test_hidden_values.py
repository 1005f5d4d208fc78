"""What `config get` and the config's route hide of an address."""

import tomllib

import pytest

from scrubjay.config.hidden_values import with_hidden_values


@pytest.mark.parametrize(
    ("given", "shown"),
    [
        ("https://a.example/mcp?k=abc&sig=d%3D#top", "https://a.example/mcp?k=[secret]&sig=[secret]#top"),
        ("https://a.example/?abc", "https://a.example/?[secret]"),
        ("https://a.example/?k=${KEY}&j=${J:-abc}&empty=", "https://a.example/?k=${KEY}&j=[secret]&empty="),
        ("--url=https://a.example/?k=abc", "--url=https://a.example/?k=[secret]"),
        ("https://a.example/v1", "https://a.example/v1"),
        ("Read https://a.example/?page=2 now", "Read https://a.example/?page=2 now"),
    ],
)
def test_a_query_is_hidden_whatever_its_names(given, shown):
    config = '[mcp.servers.a]\nurl = "{0}"  # kept\nargs = ["{0}"]\n[providers]\nb = {{ base_url = "{0}" }}\n'
    assert with_hidden_values(config.format(given)) == config.format(shown)


def test_a_webhooks_path_is_hidden():
    config = (
        '[[cron]]\ndelivery = { to = "https://a.example/hook/abc?d=e" }\n[defaults.delivery]\nto = "@ada:a.example"'
    )
    shown = tomllib.loads(with_hidden_values(config))
    assert shown["cron"][0]["delivery"]["to"] == "https://a.example/[secret]"
    assert shown["defaults"]["delivery"]["to"] == "@ada:a.example"
