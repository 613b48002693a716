"""A reader for each server's responses. Each makes a `ParsedResponse` of every choice, or piece of one."""

from inference.format.readers.servers import (
    cohere,
    gemini,
    llamacpp,
    ollama,
    openai_choices,
    openai_responses,
    sglang,
    tgi,
    vllm,
)

# The first that finds logprobs in an object reads it. Parts of responses are the least telling, so come last.
READERS = (
    openai_choices.READER,
    *openai_responses.READERS,
    *cohere.READERS,
    vllm.READER,
    sglang.READER,
    llamacpp.READER,
    ollama.READER,
    tgi.READER,
    *gemini.READERS,
    *openai_choices.PART_READERS,
)
