"""Models behind a server, traced over HTTP with no torch. Each kind of server is a file, and a row here."""

from inference.catalog.entries import ServerKind
from inference.servers.llamacpp import LlamaCpp
from inference.servers.ollama import Ollama
from inference.servers.openai import OpenAI
from inference.servers.protocol import Protocol
from inference.servers.sglang import SGLang
from inference.servers.vllm import Vllm

PROTOCOLS: dict[ServerKind, type[Protocol]] = {
    "llama.cpp": LlamaCpp,
    "ollama": Ollama,
    "vllm": Vllm,
    "sglang": SGLang,
    "openai": OpenAI,
}
