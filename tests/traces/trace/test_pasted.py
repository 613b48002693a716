"""Paste a request reads what an application really sends, however it was copied."""

import json
import shutil
import subprocess

import msgspec
import pytest
import transformers
from django.core.exceptions import ValidationError

from inference.catalog import Catalog
from inference.hub.spec import read_spec
from inference.params import parse_params
from tests.support.conversations import said
from tests.support.needs import model_folder
from traces.trace.pasted import read_pasted
from traces.trace.shell_commands import read_command

CHAT = "smollm2-135m-instruct"
ASKED = [said("user", "Name a lake.")]
BODY = json.dumps({"messages": ASKED, "temperature": 0.4})
ESCAPED = BODY.replace('"', '\\"')
URL = "http://127.0.0.1:9/v1/chat/completions"
OLLAMA = "curl http://127.0.0.1:9/api/generate -d "


def paste(request):
    return read_pasted(request if isinstance(request, str) else json.dumps(request), Catalog.load())


def values(request, *names):
    found = json.loads(msgspec.json.encode(paste(request).values))
    return tuple(map(found.get, names))


def ollama(**body):
    return f"{OLLAMA}'{json.dumps({'model': CHAT, 'prompt': 'Hi', **body})}'"


COPIES = {
    "Postman": f"curl --location '{URL}' \\\n--header 'A: b' \\\n--data '{BODY}'",
    "prompt": f"$ curl {URL} \\\n> -d '{BODY}'",
    "prompt with a host": f"[me@box ~]$ curl {URL} -d '{BODY}' | jq '.choices'",
    "joined flag": f"curl {URL} -sd'{BODY}'",
    "equals": f"curl {URL} --data='{BODY}'",
    "next line": f"curl {URL} -d \\\n'{BODY}'",
    "spaces after the backslash": f"curl {URL} \\  \n  --json '{BODY}'",
    "one line": f"curl {URL} \\   -H 'A: b' \\ -d '{BODY}'",
    "comment": f'# Let\'s try it\ncurl {URL} -d "{ESCAPED}"',
    "heredoc": f"curl {URL} -d @- <<'EOF'\n{BODY}\nEOF",
    "heredoc in a substitution": f'curl {URL} -d "$(cat <<EOF\n{BODY}\nEOF\n)"',
    "pipe": f"echo '{BODY}' | curl {URL} -d @-",
    "variable": f"export BODY='{BODY}'\ncurl {URL} -d \"$BODY\"",
    "code block": f"```bash\ncurl {URL} -d '{BODY}'\n```",
    "Chrome for cmd": f'curl ^"{URL}^" ^\n  --data-raw ^"'
    + "".join(f"^{mark}" if mark in '{}[]\\"' else mark for mark in ESCAPED)
    + '^"',
    "cmd": f'curl {URL} ^\n -d "{ESCAPED}"',
    "cmd with doubled quotes": f'curl {URL} -d "' + BODY.replace('"', '""') + '"',
    "PowerShell": f"(Invoke-WebRequest -Method POST -Uri {URL} -Body '{BODY}').Content",
    "Chrome for PowerShell": f'Invoke-WebRequest -Uri "{URL}" `\n-Body "' + BODY.replace('"', '`"') + '"',
    "here-string": f"$body = @'\n{BODY}\n'@\nInvoke-RestMethod {URL} -Body $body",
    "curl.exe": f"curl.exe {URL} -d '{ESCAPED}'",
    "fetch": f'fetch("{URL}", {json.dumps({"headers": {}, "body": BODY})});',
    "HTTP": f"POST /v1/chat/completions HTTP/1.1\nHost: a\n\n{BODY}",
    "line of a batch": f'{{"custom_id": "a", "body": {BODY}}}',
    "recording": json.dumps({"log": {"entries": [{"request": {"postData": {"text": BODY}}}]}}),
    "encoded twice": json.dumps(BODY),
}


@pytest.mark.parametrize("name", COPIES)
def test_a_request_is_read_the_same_however_it_was_copied(name):
    assert values(COPIES[name], "messages", "temperature") == (ASKED, 0.4)
    assert paste(COPIES[name]).unused == []


@pytest.mark.parametrize(
    "word",
    [
        r"""$'{"a":"It\'s late\u0021\\nGo \xc3\xa9\101 é 東\t"}'""",
        r'"{\"a\":\"\$5 \`x\` \\\\ \n it' + "'s" + r'\"}"',
        r"""'{"a":"It'\''s '"so"' <<EOF ^ #1 $x"}'""",
        '\'{"a":\\\n1\'\\\n"}"',
    ],
)
@pytest.mark.skipif(not shutil.which("bash"), reason="bash is not installed")
def test_a_body_is_unquoted_as_bash_does_it(word):
    printed = subprocess.run(["bash", "-c", f"printf %s {word}"], capture_output=True, check=True)
    command = read_command(f"curl {URL} -d {word}")
    assert (command.body, command.unknown) == (printed.stdout.decode(), [])


@pytest.mark.parametrize(
    "command",
    [
        r"""curl a -d $'{"prompt":"\xe9\\n\ud83d\ude0a"}'""",
        r'curl ^"a^" -d ^"^{^\^"prompt^\^":^\^"^é^\^\n😊^\^"^}^"',
        "iwr a -Body ([Text.Encoding]::UTF8.GetBytes("
        '"{`"prompt`":`"$([char]233)\\n$([char]55357)$([char]56842)`"}"))',
    ],
)
def test_a_browsers_escapes_give_the_text_that_the_page_sent(command):
    assert values(command, "prompt") == ("é\n😊",)


def test_a_variable_that_the_command_does_not_set_is_listed():
    pasted = paste("""curl a -d '{"prompt": "'"$QUESTION"'"}' -H "Authorization: $KEY" """)
    assert [note.split()[0] for note in pasted.unused] == ["$QUESTION"]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("curl a -d @body.json", "does not hold its body"),
        ("curl a -d ‘{}’", "curly quotes"),
        ("irm a -Body (@{prompt='a'} | ConvertTo-Json)", "PowerShell .* ConvertTo-Json prints"),
        ("""curl a -d '{"prompt": "a", "seed": '$SEED'}'""", r"would fill in \$SEED"),
        ("client.chat.completions.create(model='a')", "code, not JSON"),
        ("{'prompt': 'a'}", "code, not JSON"),
        ("A=aaaaaaaaaa\n" + "A=$A$A$A$A\n" * 30 + "curl a", "more than 1,000,000 characters"),
    ],
)
def test_a_paste_whose_body_cannot_be_had_says_what_to_paste(text, cause):
    with pytest.raises(ValidationError, match=cause):
        paste(text)


@pytest.mark.parametrize(
    ("request_", "is_templated"),
    [
        (ollama(), True),
        (ollama(raw=True), False),
        ({"model": "llama3.2:1b", "prompt": "Hi"}, True),
        ({"prompt": "Hi", "options": {}}, True),
        (ollama(model="gpt2"), None),
        ({"model": CHAT, "prompt": "Hi"}, False),
        ("""curl a/api/traces/ -d '{"prompt": "Hi"}'""", None),
    ],
)
def test_a_prompt_gets_the_chat_template_where_its_server_would_apply_it(request_, is_templated):
    assert values(request_, "prompt", "use_chat_template") == ("Hi", is_templated)


def test_unstated_settings_take_the_defaults_of_the_requests_own_api():
    names = ("temperature", "top_p", "sample_top_k")
    assert values(BODY, *names) == (0.4, 1, None)
    assert values(ollama(options={"top_p": 0.5}), *names) == (0.8, 0.5, 40)
    assert values({"prompt": "Hi", "n_predict": 3, "top_k": -1}, *names) == (0.8, 0.95, None)
    assert values({"inputs": "Hi", "parameters": {"max_new_tokens": 3}}, *names) == (0, 1, None)
    assert paste(BODY).stated == {"messages", "temperature"}


def test_a_setting_that_ollama_would_ignore_is_listed():
    pasted = paste(ollama(temperature=0))
    assert pasted.values["temperature"] == 0.8 and "Ollama ignores it" in pasted.unused[0]


def test_a_closed_last_reply_opens_a_new_one_and_an_open_one_is_continued():
    body = {"messages": [*ASKED, said("assistant", "Lake Como.")]}
    closed = body | {"continue_final_message": False, "add_generation_prompt": True}
    assert values(closed, "messages") == ([*body["messages"], said("assistant", "")],)
    assert values(body | {"continue_final_message": True}, "messages") == (body["messages"],)
    assert "continues the assistant’s last message" in paste(body).remarks[0]
    assert "could not be followed" in paste({"messages": ASKED, "add_generation_prompt": False}).unused[0]


@pytest.mark.parametrize(("model", "bias", "ids"), [("gpt2", {"7": 9}, [1, 2]), ("gpt-4o", None, None)])
def test_token_ids_are_used_only_with_the_model_that_they_belong_to(model, bias, ids):
    body = {"model": model, "prompt": [1, 2], "logit_bias": {"7": 9}}
    assert values(body, "logit_bias", "prompt_token_ids") == (bias, ids)
    assert sum("token ids are those of 'gpt-4o'" in note for note in paste(body).unused) == (0 if ids else 2)


@pytest.mark.parametrize(
    "body",
    [
        {"system": "Be brief.", "messages": ASKED, "max_tokens": 20},
        {"instructions": "Be brief.", "input": "Name a lake.", "max_output_tokens": 20},
        {"system": [{"text": "Be brief."}], "messages": ASKED, "inferenceConfig": {"maxTokens": 20}},
        {
            "contents": ["Name a lake."],
            "config": {"system_instruction": "Be brief.", "max_output_tokens": 20},
        },
        {
            "systemInstruction": {"parts": [{"text": "Be brief."}]},
            "contents": [{"parts": [{"text": "Name a lake."}]}],
            "generationConfig": {"maxOutputTokens": 20},
        },
    ],
    ids=["Anthropic", "Responses", "Bedrock", "Gemini's SDK", "Gemini"],
)
def test_other_apis_bodies_are_read(body):
    assert values(body, "messages", "max_new_tokens") == ([said("system", "Be brief."), *ASKED], 20)
    assert paste(body).unused == []


def test_an_unknown_key_is_listed_and_its_message_is_kept():
    body = {"messages": [*ASKED, said("tool", "deep", tool_name="sonar", weight=1)]}
    assert values(body, "messages") == ([*ASKED, said("tool", "deep", name="sonar")],)
    assert paste(body).unused == ["'messages[1].weight': this site has no such setting."]


def read_by_the_model(request):
    encoder = read_spec(Catalog.load().get(CHAT)).encoder
    return encoder.encode_prompt(parse_params(json.loads(msgspec.json.encode(paste(request).values))))


def test_the_model_reads_what_its_own_template_makes_of_ollamas_prompt_and_of_a_closed_reply():
    folder = model_folder(CHAT)
    render = transformers.PreTrainedTokenizerFast.from_pretrained(folder).apply_chat_template
    closed = [*ASKED, said("assistant", "Lake Como.")]
    for request, messages in (
        (ollama(prompt="Name a lake."), ASKED),
        ({"messages": closed, "add_generation_prompt": True}, closed),
    ):
        assert read_by_the_model(request) == render(messages, add_generation_prompt=True)["input_ids"]
