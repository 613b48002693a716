"""OpenAI's chat completions route, which keeps each call of an application as a trace."""
