"""The files in ../shared/samples: each trace's steps and summed logprob, and how the text starts."""

import math

SAMPLES = {
    "token_heatmap_all_probes.json": ([4], [-1.848303], " Paris. Paris is"),
    "token_heatmap_all_probes.csv": ([4], [-1.848303], " Paris. Paris is"),
    "token_heatmap_later.json": ([6], [-19.929191], " white, and"),
    "openai_chat_top20.json": ([7], [-0.000003], "The capital of"),
    "openai_chat_minus9999.json": ([150], [-84.056853], "The fog hung"),
    "openai_chat_stream_top2.sse": ([25], [-3.503896], "Tides are"),
    "openai_chat_stream_refusal.sse": ([11], [-1.475992], "I'm very sorry"),
    "openai_responses_top3.json": ([422], [-210.227429], "Token log"),
    "openai_responses_stream.sse": ([9], [-0.000132], "The capital of Minas"),
    "openai_legacy_echo.json": ([18], [-84.419213], "<|endoftext|>We study"),
    "openai_batch_output.jsonl": ([5, 5], [-0.474552, -0.021041], "abdication: 4"),
    "deepseek_chat_reasoning.json": ([64], [-21.942531], "We are asked"),
    "vllm_chat_raw_bpe.json": ([184], [-24.180237], "<think>\nOkay"),
    "tgi_prefill_bloom.json": ([10], [-14.004883], " le faire fondre"),
    "gemini_thinking.json": ([2], [-0.207070], "Hello."),
    "gemini_batch_output.jsonl": ([4, 4], [-2.793370, -2.371076], "4.45"),
    "ollama_chat_stream_thinking.ndjson": ([117], [-28.033065], "<|channel>thought"),
    "llamacpp_native_gpt2_split_utf8.json": ([3], [-0.008385], " 東京 😀"),
}

TEA = [("Tea", -0.5), (" is", -0.25), (" warm", -1.0)]
SAY = [("Say", None), (":", -3.0)]
SCORED_PROMPT = [("<unknown>", None), (" me", -4.0), (":", -0.25)]
# Made in the shape of bug reports: tokens with their logprobs, the prompt, and words of the first warning.
FAULTS = {
    "base64_bytes.json": (TEA, None, None),
    "batch_vllm_failed.jsonl": (TEA, None, "1 of the calls failed"),
    "cohere_v2.json": (TEA, None, None),
    "duplicated_first.json": (TEA, None, "its text and usage say 3"),
    "echo_stream.sse": (SAY + TEA, "Say:", None),
    "langchain_message.json": (TEA, None, None),
    "llamacpp_chat_post_sampling.json": ([("Hi", math.log(0.7))], None, "after the sampler"),
    "llamacpp_speculative_zeros.json": ([TEA[0], (" is", None), (" warm", None)], None, "placeholder"),
    "logprobs_object_alone.json": (TEA, None, None),
    "sglang_generate.json": (SAY + TEA, "Say:", None),
    "stream_copied_alternatives.sse": (TEA, None, "a copy"),
    "tgi_full_text.json": (TEA, "Say: ", None),
    "together_null_token_ids.sse": (TEA, None, None),
    "together_positive_first.json": ([("Tea", None), *TEA[1:]], None, "above 0"),
    "together_stream.sse": ([("Hi", -0.25), ("!", -0.25)], None, None),
    "vllm_chat_sampled_outside_top5.json": ([("Z", math.log(0.0005))], None, None),
    "vllm_offline.json": (SAY + TEA, "Say:", None),
    "vllm_prompt_logprobs_only.json": (SCORED_PROMPT, None, "Only the prompt"),
    "vllm_prompt_logprobs_sorted_keys.json": (SCORED_PROMPT + TEA, " me:", None),
    "wrapped_other_key.json": (TEA, "Describe tea.", None),
}
