"""The models that can be fetched, best first."""

from msgspec import Struct


class Recipe(Struct, frozen=True):
    name: str
    title: str
    repo: str
    files: tuple[str, ...]  # one GGUF file, or what `convert` needs to make one; the largest last
    size: int
    window: int
    guided: bool = False  # too small to choose and call tools unaided

    @property
    def file_name(self) -> str:
        return f"{self.name}.gguf"

    @property
    def label(self) -> str:
        return f"{self.title} ({self.size / 1e9:.1f} GB)"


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
            "smollm2-1.7b-instruct",
            "SmolLM2-1.7B-Instruct",
            "HuggingFaceTB/SmolLM2-1.7B-Instruct",
            ("config.json", "tokenizer.json", "tokenizer_config.json", "model.safetensors"),
            size=3_422_777_952,
            window=8_192,
            guided=True,
        ),
    )
}
