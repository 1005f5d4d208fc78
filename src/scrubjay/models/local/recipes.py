"""The models that can be fetched, best first."""

from msgspec import Struct

OWN_TEMPLATE = "chat_template.jinja"


class Recipe(Struct, frozen=True):
    name: str
    title: str
    repo: str
    files: tuple[str, ...]  # one GGUF file, or what `convert` needs to make one
    size: int
    window: int
    template: str | None = None  # a chat template beside this module. The model's own follows it, if that is fetched.
    four_bits: bool = False  # for `convert`

    @property
    def file_name(self) -> str:
        return f"{self.name}.gguf"

    @property
    def label(self) -> str:
        return f"{self.title} ({self.size / 1e9:.1f} GB)"


_DESCRIPTION = ("config.json", "tokenizer.json", "tokenizer_config.json")

RECIPES = {
    recipe.name: recipe
    for recipe in (
        # Apache-2.0, trained for tool calls, and it answers without first thinking aloud, which a CPU can't afford.
        Recipe(
            "qwen3-4b-instruct",
            "Qwen3-4B-Instruct-2507",
            "unsloth/Qwen3-4B-Instruct-2507-GGUF",
            ("Qwen3-4B-Instruct-2507-Q4_K_M.gguf",),
            size=2_497_281_120,
            window=16_384,
        ),
        Recipe(
            "smollm3-3b",
            "SmolLM3-3B",
            "HuggingFaceTB/SmolLM3-3B",
            (*_DESCRIPTION, OWN_TEMPLATE, "model-00001-of-00002.safetensors", "model-00002-of-00002.safetensors"),
            size=6_150_235_008,
            window=16_384,
            template="smollm3.jinja",
            four_bits=True,
        ),
        Recipe(
            "smollm2-1.7b-instruct",
            "SmolLM2-1.7B-Instruct",
            "HuggingFaceTB/SmolLM2-1.7B-Instruct",
            (*_DESCRIPTION, "model.safetensors"),
            size=3_422_777_952,
            window=8_192,
            template="smollm2.jinja",
        ),
    )
}
