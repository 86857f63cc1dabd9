"""The response of the `:answer` endpoint, and the OpenAPI description of the HTTP API."""

from typing import Any

from pydantic import BaseModel, ConfigDict, Field

from serving.protocol import limits

HEALTH_PATH = "/healthz"
METRICS_PATH = "/monitoring/prometheus/metrics"
OPENAPI_PATH = "/openapi.json"


class Word(BaseModel):
    """A word that the answer copied from the file."""

    model_config = ConfigDict(from_attributes=True)

    text: str
    box: tuple[int, int, int, int] = Field(description="x1, y1, x2, y2, in the page's pixels.")
    page: int = Field(description="The page number, from 1.")


class Prediction(BaseModel):
    """The answer to one question."""

    model_config = ConfigDict(from_attributes=True)

    question: str
    answer: str = Field(description="Empty if the file contains no answer, or if `error` is set.")
    confidence: float = Field(description="From 0 to 1.")
    page: int | None = Field(description="The page of the answer, from 1, or null if there is no answer.")
    words: list[Word]
    error: str = Field(description="The error message for this question, or an empty string.")
    truncated: bool = Field(description="Whether the input or the answer was truncated.")
    unread_region_count: int = Field(
        description="The number of detected text regions that OCR did not recognize."
    )


class AnswerResponse(BaseModel):
    """One prediction per question, in the order of the request."""

    predictions: list[Prediction]
    version: int = Field(description="The model version that answered all of the questions.")


def build_openapi_document(model_name: str) -> dict[str, Any]:
    """Return the OpenAPI 3.1 description of a server whose model is named `model_name`."""
    response_schema = AnswerResponse.model_json_schema(ref_template="#/components/schemas/{model}")
    error_schema = {"type": "object", "properties": {"error": {"type": "string"}}, "required": ["error"]}
    schemas = response_schema.pop("$defs") | {"AnswerResponse": response_schema, "Error": error_schema}
    name_schema = {"type": "string", "enum": [model_name]}
    parameters = [{"name": "name", "in": "path", "required": True, "schema": name_schema}]
    predict_body = {"required": True, "content": {"application/json": {"schema": {"type": "object"}}}}
    model_operations = {
        ":answer": {"post": _describe_answer_operation()},
        ":predict": {
            "post": _describe_operation("predict", "Run a signature.") | {"requestBody": predict_body}
        },
        "": {"get": _describe_operation("getModelStatus", "Get the state of each version.")},
        "/metadata": {"get": _describe_operation("getModelMetadata", "Get the signatures.")},
    }
    paths: dict[str, Any] = {
        "/v1/models/{name}" + suffix: {"parameters": parameters, **operations}
        for suffix, operations in model_operations.items()
    }
    paths[HEALTH_PATH] = {"get": _describe_operation("checkHealth", "Check that the model is available.")}
    paths[METRICS_PATH] = {"get": _describe_operation("getMetrics", "Get the Prometheus metrics.")}
    info = {"title": "ssgn serve", "version": "1"}
    return {"openapi": "3.1.0", "info": info, "paths": paths, "components": {"schemas": schemas}}


def _describe_answer_operation() -> dict[str, Any]:
    file_description = (
        f"An image or a PDF of at most {limits.MAX_UPLOAD_PAGES} pages of {limits.MAX_PAGE_PIXELS:,} pixels."
    )
    form_schema = {
        "type": "object",
        "required": ["file", "question"],
        "additionalProperties": False,
        "properties": {
            "file": {"type": "string", "format": "binary", "description": file_description},
            "question": {
                "type": "array",
                "items": {"type": "string", "description": f"At most {limits.MAX_QUESTION_BYTES:,} bytes."},
                "minItems": 1,
                "maxItems": limits.MAX_QUESTIONS,
            },
        },
    }
    error_descriptions = {
        "400": "The form or the file is invalid, or exceeds a limit.",
        "404": "The model or version is not served.",
        "413": f"The body has more than {limits.MAX_UPLOAD_BYTES:,} bytes.",
        "501": "A dependency for reading images is not installed.",
        "503": "The queue is full, or the model is unavailable. Retry the request later.",
    }
    operation = _describe_operation("answer", "Answer questions about an image or a PDF.")
    operation["requestBody"] = {"required": True, "content": {"multipart/form-data": {"schema": form_schema}}}
    operation["responses"]["200"] = _describe_response("The predictions.", "AnswerResponse")
    for status, description in error_descriptions.items():
        operation["responses"][status] = _describe_response(description, "Error")
    return operation


def _describe_operation(operation_id: str, summary: str) -> dict[str, Any]:
    responses = {"200": {"description": "Success."}, "default": _describe_response("A failure.", "Error")}
    return {"operationId": operation_id, "summary": summary, "responses": responses}


def _describe_response(description: str, schema_name: str) -> dict[str, Any]:
    schema = {"$ref": f"#/components/schemas/{schema_name}"}
    return {"description": description, "content": {"application/json": {"schema": schema}}}
