from traces.ops.api import openapi_document

DOCUMENT = openapi_document()
OPERATIONS = [(method.upper(), path) for path, methods in DOCUMENT["paths"].items() for method in methods]
API_OPERATIONS = [(method, path) for method, path in OPERATIONS if path.startswith("/api/")]


def described(method, path):
    return DOCUMENT["paths"][path][method.lower()]


def body_schema(method, path):
    contents = described(method, path).get("requestBody", {}).get("content", {})
    return next((content["schema"] for content in contents.values()), {})
